package gate

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// A Resolver is the part of [net.Resolver] that finds the names of an address.
type Resolver interface {
	LookupAddr(ctx context.Context, address string) ([]string, error)
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

const (
	lookUpTime = 5 * time.Second
	// The cache is emptied when it is this old or this large.
	cacheLife, cacheSize = time.Minute, 10_000
)

// A hostCache spares a look-up for each connection, of which HTTP has one for each request.
type hostCache struct {
	resolver Resolver
	asking   singleflight.Group

	mu      sync.Mutex
	names   map[netip.Addr][]string
	started time.Time
}

func (h *hostCache) namesOf(ctx context.Context, address netip.Addr) ([]string, error) {
	h.mu.Lock()
	if h.names == nil || len(h.names) >= cacheSize || time.Since(h.started) > cacheLife {
		h.names, h.started = map[netip.Addr][]string{}, time.Now()
	}
	names, known := h.names[address]
	h.mu.Unlock()
	if known {
		return names, nil
	}
	found, err, _ := h.asking.Do(address.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookUpTime)
		defer cancel()
		names, err := h.lookUp(ctx, address)
		if err == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.names[address] = names
		}
		return names, err
	})
	return found.([]string), err
}

// lookUp keeps only the names that lead back to the address, since whoever owns an address can give it any name.
func (h *hostCache) lookUp(ctx context.Context, address netip.Addr) (confirmed []string, _ error) {
	names, err := h.resolver.LookupAddr(ctx, address.String())
	if isFailure(err) {
		return nil, err
	}
	for _, name := range names {
		addresses, err := h.resolver.LookupNetIP(ctx, "ip", name)
		if isFailure(err) {
			return nil, err
		}
		if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap().WithZone("") == address }) {
			confirmed = append(confirmed, strings.TrimSuffix(name, "."))
		}
	}
	return confirmed, nil
}

// isFailure tells a look-up that got no answer from one whose answer is that there is no such name.
func isFailure(err error) bool {
	answer, fromDNS := errors.AsType[*net.DNSError](err)
	return err != nil && (!fromDNS || !answer.IsNotFound)
}
