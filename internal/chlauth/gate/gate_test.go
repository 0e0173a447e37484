package gate

import (
	"context"
	"net"
	"net/netip"
	"testing"

	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/sdk"
)

// A zone says that 192.0.2.1 and 192.0.2.2 are both till.example, which leads back only to the first. It has no name for
// 192.0.2.3, and gives no answer about any other.
type zone struct{ asked int }

func (z *zone) LookupAddr(_ context.Context, address string) ([]string, error) {
	z.asked++
	if address == "192.0.2.1" || address == "192.0.2.2" {
		return []string{"till.example."}, nil
	}
	return nil, &net.DNSError{IsNotFound: address == "192.0.2.3"}
}

func (*zone) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.1")}, nil
}

func policyOf(reverseDNS bool, rules ...chlauth.Rule) *chlauth.Policy {
	return chlauth.New(chlauth.Definitions{Enabled: true, ReverseDNS: reverseDNS, Rules: rules})
}

var backstop = chlauth.Rule{Profile: "*", Type: chlauth.AddressMap, Address: "*", Source: chlauth.NoAccess}

func TestAHostNameCountsOnlyIfItLeadsBack(t *testing.T) {
	dns, tills := &zone{}, chlauth.Rule{Profile: "APP", Type: chlauth.AddressMap, Address: "*.example", Source: chlauth.FromChannel}
	g := New(Options{Resolver: dns})
	expect := func(channel, address string, want sdk.Reason, lookUps int) {
		t.Helper()
		dns.asked = 0
		if _, err := g.Admit(t.Context(), chlauth.Connection{Channel: channel, Address: chlauth.AddressOf(address)}); sdk.ReasonOf(err) != want || dns.asked != lookUps {
			t.Errorf("%s on %s: %v, after %d look-ups", address, channel, err, dns.asked)
		}
	}
	g.SetPolicy(t.Context(), policyOf(true, backstop, tills))
	expect("APP", "192.0.2.1", sdk.ReasonNone, 1)
	expect("APP", "192.0.2.1", sdk.ReasonNone, 0)
	expect("APP", "192.0.2.2", sdk.ReasonNotAuthorized, 1)
	expect("APP", "192.0.2.3", sdk.ReasonNotAuthorized, 1)
	expect("APP", "192.0.2.4", sdk.ReasonBrokerUnavailable, 1)
	expect("OTHER", "192.0.2.4", sdk.ReasonNotAuthorized, 0)
	g.SetPolicy(t.Context(), policyOf(false, backstop, tills))
	expect("APP", "192.0.2.1", sdk.ReasonNotAuthorized, 0)
}

func TestARuleThatComesBetweenAdmitAndWatchEndsTheConnectionOnce(t *testing.T) {
	g := New(Options{})
	pass, err := g.Admit(t.Context(), chlauth.Connection{Channel: "APP"})
	if err != nil {
		t.Fatal(err)
	}
	g.SetPolicy(t.Context(), policyOf(false, backstop))
	ended := 0
	pass.Watch(t.Context(), func(error) { ended++ })
	if ended != 1 {
		t.Fatal("the connection goes on")
	}
	if g.Recheck(t.Context()); ended != 1 {
		t.Errorf("it was ended %d times", ended)
	}
}
