package server

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/sdk"
)

// login says who a client is. Sessions and control calls both pass through it.
func (s *Server) login(context.Context, sdk.ConnectOptions) (caller, error) {
	b, err := s.serving()
	return caller{b, core.Principal{Unrestricted: true}}, err
}

// checkExposure refuses a listener that other machines can reach, since every client may do everything.
func (s *Server) checkExposure() error {
	for _, name := range slices.Sorted(maps.Keys(s.addresses)) {
		if address, err := netip.ParseAddrPort(s.addresses[name]); err != nil || !address.Addr().IsLoopback() {
			name, _, _ := strings.Cut(name, ".")
			return fmt.Errorf("%s: %s is not a loopback address, and clients are not asked to log in; use 127.0.0.1",
				ListenKey(name), s.addresses[name])
		}
	}
	return nil
}
