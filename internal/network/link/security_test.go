package link

import (
	"net"
	"net/netip"
	"testing"

	"google.golang.org/grpc/peer"
)

func TestWithoutTLSOnlyLoopbackIsTrusted(t *testing.T) {
	for address, trusted := range map[string]bool{"127.0.0.1:1": true, "[::1]:1": true, "192.0.2.1:1": false, "[2001:db8::1]:1": false} {
		from := &peer.Peer{Addr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))}
		if err := (Security{}).remote(from).Proves("A"); (err == nil) != trusted {
			t.Errorf("%s: %v", address, err)
		}
		if err := (Security{Anywhere: true}).remote(from).Proves("A"); err != nil {
			t.Errorf("%s, where anyone may do anything: %v", address, err)
		}
	}
}
