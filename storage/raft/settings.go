package raft

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

type config struct {
	broker  string
	log     *slog.Logger
	disk    disk
	network network

	listen string
	// address is where the other members reach this one.
	address string
	// peers is sorted.
	peers []string
	tls   *tlsfiles.Source
	lease time.Duration

	// pieceBytes is the most of a commit that one entry holds, so that heartbeats can pass between its entries.
	pieceBytes int
	// logBytes is how much log is kept for a member that is away, and cacheBytes how much of it in memory.
	logBytes, cacheBytes int64
	// deferBytes is how much of the log may have been applied, and not yet be written as data.
	deferBytes int64
	// mayWrite is the fence. It is a field so that a test can show what its checker finds without one.
	mayWrite func(p position, c command) bool
}

func parseSettings(env sdk.Environment) (config, error) {
	c := config{
		broker: env.BrokerName, log: cmp.Or(env.Log, slog.New(slog.DiscardHandler)),
		pieceBytes: 1 << 20, logBytes: 256 << 20, cacheBytes: 32 << 20, deferBytes: 1 << 20, mayWrite: position.isOwnedBy,
	}
	c.network = tcp{c.log}
	if env.MemoryBytes > 0 {
		c.cacheBytes = min(c.cacheBytes, int64(env.MemoryBytes/2))
	}
	var peers string
	var files tlsfiles.Files
	var reserveBytes int64
	err := env.Settings.Parse(func(f *flag.FlagSet) {
		f.StringVar(&c.listen, "listen", "", "the HOST:PORT on which to listen for the other members")
		f.StringVar(&c.address, "advertise", "", "this member's address among the peers, if that is not listen")
		f.StringVar(&peers, "peers", "", "the address of every member, this one included")
		f.DurationVar(&c.lease, "lease", 3*time.Second, "how long the owner serves without reaching a majority")
		f.StringVar(&files.Cert, "tls.cert", "", "this member's certificate")
		f.StringVar(&files.Key, "tls.key", "", "its private key")
		f.StringVar(&files.CA, "tls.ca", "", "the authority that signs the members' certificates")
		f.StringVar(&files.CRL, "tls.crl", "", "that authority's revocation lists")
		f.Int64Var(&reserveBytes, "reserve_bytes", 0, "the disk space held back for consumers, or 0 for the default")
	})
	switch {
	case err != nil:
		return c, err
	case env.DataDir == "":
		return c, errors.New("the raft store needs a data folder")
	case c.lease < 2*time.Second || c.lease > 24*time.Hour:
		return c, fmt.Errorf(`setting "lease" is %v: it must be from 2s to 24h`, c.lease)
	case files == tlsfiles.Files{}:
	case files.Cert == "" || files.Key == "" || files.CA == "":
		return c, errors.New(`settings "tls.cert", "tls.key" and "tls.ca" go together, since each member checks the other's certificate`)
	default:
		if c.tls, err = files.Follow(c.log); err != nil {
			return c, err
		}
	}
	c.address = cmp.Or(c.address, c.listen)
	c.peers = slices.Sorted(strings.FieldsFuncSeq(peers, func(r rune) bool { return r == ',' || r == ' ' }))
	f := newFolder(env.DataDir, reserveBytes, c.log)
	f.memoryBytes = env.MemoryBytes
	c.disk = f
	return c, nil
}

// checkForStart checks the settings that work on a stopped broker's copy does without.
func (c config) checkForStart() error {
	if c.listen == "" || len(c.peers) == 0 {
		return errors.New(`a member needs the settings "listen", such as 127.0.0.1:7001, and "peers", the addresses of all the members`)
	}
	if _, _, err := net.SplitHostPort(c.listen); err != nil {
		return fmt.Errorf(`setting "listen": %q is not a HOST:PORT`, c.listen)
	}
	for _, peer := range c.peers {
		if err := c.checkAddress(peer); err != nil {
			return fmt.Errorf(`setting "peers": %w`, err)
		}
	}
	switch {
	case len(slices.Compact(slices.Clone(c.peers))) < len(c.peers):
		return fmt.Errorf(`setting "peers" names a member twice: %s`, strings.Join(c.peers, ","))
	case !slices.Contains(c.peers, c.address):
		return fmt.Errorf(`setting "peers" lacks this member, %s; add it, or give its address there as "advertise"`, c.address)
	case c.tls == nil && !isLoopback(c.listen):
		return needsTLS(c.listen)
	}
	return nil
}

func (c config) checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 32)
	ip, _ := netip.ParseAddr(host)
	switch {
	case err != nil || host == "" || ip.IsUnspecified() || number == 0 || number > 65535:
		return fmt.Errorf("%q is not a HOST:PORT at which a member can be reached", address)
	case c.tls == nil && !isLoopback(address):
		return needsTLS(address)
	}
	return nil
}

func needsTLS(address string) error {
	return fmt.Errorf(`%s is not on loopback, so the members must prove themselves to each other: set "tls.cert", "tls.key" and "tls.ca"`, address)
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func isLoopback(address string) bool {
	ip, _ := netip.ParseAddr(hostOf(address))
	return ip.IsLoopback() || hostOf(address) == "localhost"
}
