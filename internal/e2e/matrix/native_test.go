package matrix_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/rpc"
)

// A nativePeer uses the session itself, since the Go client would connect again after vanishing.
type nativePeer struct {
	ctx      context.Context
	t        *testing.T
	conn     *grpc.ClientConn
	session  sdk.Session
	consumer sdk.ConsumerID
	durable  string
}

func connectNative(ctx context.Context, t *testing.T, at endpoint, as login) peer {
	conn, err := grpc.NewClient(at.address, append(rpc.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	p, broker := &nativePeer{ctx: ctx, t: t, conn: conn, durable: as.durable}, rpc.NewBroker(conn)
	t.Cleanup(p.vanish)
	t.Cleanup(broker.Close)
	p.session, err = broker.Connect(ctx, sdk.ConnectOptions{User: as.user, Password: as.password})
	must(t, err)
	return p
}

func (p *nativePeer) send(queue string, m sdk.Message) error {
	outcome := make(chan error, 1)
	p.session.Send(p.ctx, []sdk.Send{{Queue: queue, Message: m}}, func(results []sdk.Result) { outcome <- results[0].Err })
	return <-outcome
}

func (p *nativePeer) subscribe(to source) (err error) {
	if to.queue != "" {
		p.consumer, err = p.session.Consume(p.ctx, sdk.Source{Queue: to.queue, Selector: to.selector}, sdk.ConsumerOptions{})
		return err
	}
	want := sdk.Subscription{Topic: to.topic, Selector: to.selector, Level: to.level}
	if to.since != "" {
		want.Since, err = sdk.ParseSince(to.since, time.Now())
		must(p.t, err)
	}
	if p.durable != "" {
		want.Name, want.Lifetime = p.durable, sdk.Durable
	}
	subscribed, err := p.session.Subscribe(p.ctx, want, sdk.ConsumerOptions{AutoAck: p.durable != ""})
	p.consumer = subscribed.Consumer
	return err
}

func (p *nativePeer) next() sdk.Message {
	p.session.Credit(p.consumer, 1)
	events, err := p.session.Receive(p.ctx)
	must(p.t, err)
	must(p.t, events[0].Err)
	return *events[0].Message
}

func (p *nativePeer) vanish() { p.conn.Close() }
