package network_test

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/network/stack"
	"github.com/graftmq/graftmq/sdk"
)

// A disguise connects to a node, and has each end see the other as it says.
type disguise struct {
	node           *network.Node
	caller, callee link.Remote
}

type disguised struct {
	link.Conn
	remote link.Remote
}

func (c disguised) Remote() link.Remote { return c.remote }

func (d disguise) Dial(ctx context.Context, _ string, _ link.Traffic) (link.Conn, error) {
	dialled, accepted := link.Pair(ctx, "", "")
	go d.node.Serve(disguised{accepted, d.caller}, nil)
	return disguised{dialled, d.callee}, nil
}

func certified(name string) link.Remote {
	return link.Remote{Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: []string{"Acme"}}}}
}

func TestAPeerThatIsNotProvedCanNeitherCallNorSend(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cause          string
		caller, callee link.Remote
		atA, atB       string
	}{
		{cause: "has shown no certificate", callee: certified("B")},
		{cause: "off loopback", caller: certified("A")},
		{cause: `broker "A" has a certificate for "C"`, caller: certified("C"), callee: certified("B")},
		{cause: `broker "B" has a certificate for "C"`, caller: certified("A"), callee: certified("C")},
		{cause: `"CN=A,O=Acme" does not match`, caller: certified("A"), callee: certified("B"), atB: "SSLPEER('CN=C')"},
		{cause: `"CN=B,O=Acme" does not match`, caller: certified("A"), callee: certified("B"), atA: "SSLPEER('O=Other')"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			net := networktest.New(t)
			b := net.Start("B", "DEFINE QLOCAL(Q)\nDEFINE CHANNEL(A.B) CHLTYPE(RCVR) "+c.atB)
			whoAmI.Handle(b.Node, func(context.Context, network.Peer, string) (none network.Peer, _ error) {
				t.Error("the call got through")
				return none, nil
			})
			net.Configure = func(_ *networktest.Broker, options *stack.Options) {
				options.Network.Dialer = disguise{b.Node, c.caller, c.callee}
			}
			a := net.Start("A", "DEFINE QLOCAL(B) USAGE(XMITQ)\nDEFINE CHANNEL(A.B) CHLTYPE(SDR) XMITQ(B) CONNAME(B) "+c.atA)
			a.Put("Q@B", "kept")
			a.MQSC("START CHANNEL(A.B)")
			await(t, a, "A.B", "RETRYING", c.cause)
			_, err := whoAmI.Do(t.Context(), a.Node, network.Target{Broker: "B"}, "")
			wantFailure(t, err, sdk.ReasonNotAuthorized, c.cause)
			if a.Depth("B") != 1 || b.Depth("Q") != 0 {
				t.Error("the message got through")
			}
		})
	}
}

func TestSSLPEER(t *testing.T) {
	for pattern, matches := range map[string]bool{
		"": true, "CN=SHOP1": true, "cn=SHOP*, O=\"Acme\"": true, "CN=*1;O=*cm*": true, "CN=*": true,
		"CN=SHOP": false, "CN=shop1": false, "CN=SHOP1,O=Other": false, "OU=*": false, "NAME=SHOP1": false, "SHOP1": false, ",": false,
	} {
		if err := certified("SHOP1").Satisfies(pattern); (err == nil) != matches {
			t.Errorf("%q: %v", pattern, err)
		}
	}
}
