package network

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/channel"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/sdk"
)

// An inboundConn is a connection from another broker, with the hello that opened it.
type inboundConn struct {
	hello
	conn link.Conn
	// definition is the receiving channel that let it in, with the user that a rule has given it.
	definition Definition
}

// Serve answers a connection from another broker, until it ends. admitted, unless nil, is called once the peer has
// proved itself and been let in.
func (n *Node) Serve(conn link.Conn, admitted func()) {
	defer conn.Close()
	if !n.enter() {
		return
	}
	defer n.workers.Done()
	inbound := inboundConn{conn: conn}
	keep := context.AfterFunc(n.ctx, conn.Close)
	if err := receiveHandshake(conn, &inbound.hello); !keep() || err != nil {
		return
	}
	ctx, err := n.admit(&inbound)
	if err == nil {
		var release func()
		if ctx, release, err = n.applyRules(ctx, &inbound); err == nil {
			defer release()
		}
	}
	// A ping is always answered: it changes nothing, and it is how a copied broker is detected.
	if err == nil && (inbound.Queue != "" || inbound.Call != "") {
		err = n.refuseCopy(ctx, inbound)
	}
	if err != nil {
		n.refuse(inbound, err)
		return
	}
	if admitted != nil {
		admitted()
	}
	switch {
	case inbound.Queue != "":
		n.receive(ctx, inbound)
	case inbound.Call != "":
		n.answer(ctx, inbound)
	default:
		_ = sendJSON(conn, welcome{Broker: n.Name(), Callee: callee{Name: n.Name(), ID: n.id, Run: n.run}}) // A ping is over either way.
	}
}

// admit checks a connection, whether it brings messages or a call. The context ends when the channel is stopped or changed.
func (n *Node) admit(inbound *inboundConn) (context.Context, error) {
	remote := inbound.conn.Remote()
	switch err := remote.Proves(inbound.Broker); {
	case err != nil:
		return nil, err
	case inbound.Version != protocolVersion:
		return nil, sdk.Errorf(sdk.ReasonChannelConfig, "broker %s speaks version %d of the channel protocol, not %d", n.Name(), protocolVersion, inbound.Version)
	case !isName(inbound.Broker) || inbound.Queue != "" && !isName(inbound.Queue):
		return nil, sdk.Errorf(sdk.ReasonNameError, "%.60q or %.60q is not a name", inbound.Broker, inbound.Queue)
	case inbound.ID == n.id && inbound.Run != n.run:
		return nil, runningCopy(n.Name(), "answers at this CONNAME")
	case inbound.ID == n.id:
		return nil, sdk.Errorf(sdk.ReasonChannelConfig, "the CONNAME leads back to broker %s itself", n.Name())
	case inbound.Broker == n.Name():
		return nil, sdk.Errorf(sdk.ReasonWrongBroker, "name clash: the broker there is also called %s; every broker in a network needs a name of its own", n.Name())
	case inbound.To != "" && inbound.To != n.Name():
		return nil, wrongBroker(n.Name(), inbound.hello)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	// MQ lets a CLUSSDR leave the repository's name to be filled in.
	d, defined := n.definitions[strings.ReplaceAll(inbound.Channel, "+QMNAME+", n.Name())]
	switch {
	case !defined:
		return nil, sdk.Errorf(sdk.ReasonUnknownChannel, "broker %s has no %s channel %.60q; define one of that name there", n.Name(), inbound.Type.partner(), inbound.Channel)
	case d.Type != inbound.Type.partner():
		return nil, sdk.Errorf(sdk.ReasonChannelConfig, "channel %s is a %s at broker %s, where it must be a %s", d.Name, d.Type, n.Name(), inbound.Type.partner())
	}
	inbound.definition = d
	switch err := cmp.Or(CheckProtection(d.Protection, d.Name, remote.Certificate != nil), remote.Satisfies(d.PeerSubject)); {
	case err != nil:
		return nil, err
	case inbound.Cluster != "" && !slices.Contains(d.Clusters, inbound.Cluster):
		return nil, sdk.Errorf(sdk.ReasonChannelConfig, "channel %s of broker %s is not in cluster %.60q; give both ends the same CLUSTER", d.Name, n.Name(), inbound.Cluster)
	case n.orders[d.Name] == stop:
		return nil, n.stopped(d.Name)
	}
	return n.channelContext(d.Name), nil
}

// isName keeps what a peer calls itself fit for statuses, logs and the names of queues.
func isName(name string) bool {
	const longest = len(format.ClusterTransmitPrefix) + 48
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '@' })
}

func (n *Node) refuse(inbound inboundConn, refusal error) {
	if sdk.ReasonOf(refusal) == sdk.ReasonNotAuthorized && n.options.Refused != nil {
		// The name is only what the peer claims, and may be of any length.
		n.options.Refused(fmt.Sprintf("%.60s", inbound.Broker), inbound.conn.Remote().Address, refusal)
	}
	_ = sendJSON(inbound.conn, welcome{Refusal: channel.Failure(refusal)}) // The connection ends either way.
}
