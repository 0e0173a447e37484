// Package bridge is the transport that connects out to other brokers over AMQP 1.0, and carries queues and topics to and
// from them.
//
// Each route has a session on the local broker and a connection to its peer, and shares neither. It holds nothing that
// must survive: a message stays at its source until its destination has taken it.
package bridge

import (
	"context"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

type bridge struct{ routes []*route }

// New returns the transport, which is an [sdk.Connector].
func New(env sdk.Environment) (sdk.Transport, error) {
	settings, err := readSettings(env)
	if err != nil {
		return nil, err
	}
	// A message is in memory about four times over on its way in.
	const least, unlimited = 1 << 20, 16 << 20
	prefetchBytes := unlimited
	if env.MemoryBytes > 0 {
		prefetchBytes = max(env.MemoryBytes/4/len(settings), least)
	}
	b := &bridge{}
	for _, s := range settings {
		b.routes = append(b.routes, &route{routeSettings: s, brokerName: env.BrokerName, prefetchBytes: prefetchBytes, status: newStatus(s, env.Log)})
	}
	return b, nil
}

func (*bridge) Listen(context.Context) ([]string, error) { return nil, nil }

func (b *bridge) Serve(ctx context.Context, broker sdk.Broker) error {
	var running sync.WaitGroup
	for _, r := range b.routes {
		running.Go(func() { r.run(ctx, broker) })
	}
	running.Wait()
	return nil
}

func (b *bridge) Routes(context.Context) ([]sdk.Route, error) {
	routes := make([]sdk.Route, len(b.routes))
	for i, r := range b.routes {
		routes[i] = r.status.report()
	}
	return routes, nil
}
