package network

import (
	"context"
	"crypto/tls"

	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/chlauth/gate"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/internal/rights"
)

// SetGate has channel rules decide on the brokers that connect. Call it before the node serves any.
func (n *Node) SetGate(g *gate.Gate) { n.gate = g }

// CheckProtection refuses a channel that asks for more than a link has. A link with certificates has them at both ends,
// and has TLS 1.3, which every broker prefers.
func CheckProtection(p chlauth.Protection, channel string, hasCertificates bool) error {
	if hasCertificates {
		return p.Check(channel, tls.VersionTLS13, true)
	}
	return p.Check(channel, 0, false)
}

// applyRules lets the channel rules refuse a connection, or give it another user than the channel's MCAUSER. The context
// ends when a change of the rules would do either.
func (n *Node) applyRules(ctx context.Context, inbound *inboundConn) (_ context.Context, release func(), _ error) {
	pass, err := n.gate.Admit(ctx, connectionOf(inbound.definition.Name, inbound.Broker, inbound.conn.Remote()))
	if err != nil {
		return nil, nil, err
	}
	if pass.User != "" {
		inbound.definition.User = pass.User
	}
	if err := n.broker.Authorize(inbound.definition.principal(), rights.Connect, rights.Object{Type: rights.ObjectBroker, Name: n.Name()}); err != nil {
		return nil, nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	pass.Watch(ctx, end)
	return ctx, func() {
		pass.Release()
		end(nil)
	}, nil
}

func connectionOf(channel, broker string, remote link.Remote) chlauth.Connection {
	c := chlauth.Connection{Channel: channel, Broker: broker, Address: chlauth.AddressOf(remote.Address)}
	if remote.Certificate != nil {
		c.Subject, c.Issuer = chlauth.NamesOf(remote.Certificate)
	}
	return c
}
