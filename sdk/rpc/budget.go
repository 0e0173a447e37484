package rpc

import (
	"context"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/framing"
	"github.com/graftmq/graftmq/sdk/transit"
)

// WithBudget returns a broker for [NewServer] or [Register], whose clients' messages in transit then share budget. That is
// for a port that clients reach directly. A transport plugin has a budget of its own.
func WithBudget(broker sdk.Broker, budget *transit.Budget) sdk.Broker {
	return budgeted{broker, budget}
}

type budgeted struct {
	sdk.Broker
	budget *transit.Budget
}

// Connect keeps a session's way to renew its login, which the wrapping would hide.
func (b budgeted) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	inner := &notingBroker{Broker: b.Broker}
	session, err := transit.Reporting(inner).Connect(ctx, options)
	if renewer, ok := inner.opened.(sdk.Renewer); ok && err == nil {
		return struct {
			sdk.Session
			sdk.Renewer
		}{session, renewer}, nil
	}
	return session, err
}

// A notingBroker remembers the one session that it opens.
type notingBroker struct {
	sdk.Broker
	opened sdk.Session
}

func (b *notingBroker) Connect(ctx context.Context, options sdk.ConnectOptions) (_ sdk.Session, err error) {
	b.opened, err = b.Broker.Connect(ctx, options)
	return b.opened, err
}

// weight is the memory that the sends take once they are decoded.
func (l load) weight() int { return l.bytes + l.count*sdk.TransitOverhead }

// maxReadPause bounds each wait of a stream for its sends, since its other requests must not stay behind those for long.
const maxReadPause = time.Second

// useBudget does nothing unless the stream's broker is from [WithBudget].
func (s *servedStream) useBudget(stream framing.Stream) {
	b, ok := s.broker.(budgeted)
	if !ok {
		return
	}
	s.budget, s.sender = b.budget, b.budget.NewSender()
	if conn, bare := stream.(*framing.Conn); bare {
		conn.GatherLarge(s.ctx, b.budget)
	}
}

// pauseIfAhead comes between frames.
func (s *servedStream) pauseIfAhead() {
	if s.sender != nil && s.sender.IsAhead() {
		ctx, cancel := context.WithTimeout(s.ctx, maxReadPause)
		defer cancel()
		s.sender.Wait(ctx)
	}
}

// awaitWriter follows events of some weight. The next Receive reports them as written, so it waits while the client does
// not read.
func (s *servedStream) awaitWriter(ctx context.Context, weight uint64) {
	if s.sender != nil && weight >= sdk.MinTransitWindow/2 {
		_ = s.out.waitBelow(ctx, 1) // Its caller looks at ctx next.
	}
}

// gatheredSends are those of a large transaction, which wait within the stream's budget until they are committed or their
// session ends.
type gatheredSends struct {
	forget func() bool

	mu sync.Mutex
	// sends is nil once they have been released.
	sends *transit.Transaction
}

func (s *servedSession) gatherSends() *gatheredSends {
	g := &gatheredSends{sends: s.stream.budget.NewTransaction()}
	g.forget = context.AfterFunc(s.ctx, g.drop)
	return g
}

func (g *gatheredSends) add(sends []sdk.Send) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := 0; i < len(sends) && err == nil && g.sends != nil; i++ {
		err = g.sends.Add(sends[i])
	}
	return err
}

// take waits for their turn. ctx is their session's.
func (g *gatheredSends) take(ctx context.Context) ([]sdk.Send, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sends == nil {
		return nil, context.Cause(ctx)
	}
	return g.sends.Sends(ctx)
}

// release does nothing if g is nil.
func (g *gatheredSends) release() {
	if g != nil && g.forget() {
		g.drop()
	}
}

func (g *gatheredSends) drop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sends.Release()
	g.sends = nil
}
