package queued

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/retry"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

// Application is how DISPLAY CONN shows the interface's sessions.
const Application = "queued interface"

// prefetch is how many commands a reader asks for at a time.
const prefetch = 256

// A reader takes the commands from one queue, in passes. It holds nothing between passes, so an administrator can clear or move
// even a command that is being retried.
type reader struct {
	*Service
	queue string
	// busy is set during a pass, which then owns the fields down to mu.
	busy atomic.Bool

	// unfinished are the commands that earlier passes have tried and left on the queue, by their sequence.
	unfinished map[uint64]*attempt
	// These are what the last pass left: how many messages, as of which put, and when the first is to be retried.
	remaining          int
	lastPut, nextRetry time.Time
	// awaitsDeadLetterQueue is set if it left messages for want of one.
	awaitsDeadLetterQueue bool

	mu     sync.Mutex
	status Status
}

// An attempt is what is remembered of a command from one pass to the next.
type attempt struct {
	failures int
	pause    *retry.Backoff
	retryAt  time.Time
	cause    error
	// done is the result of a command that has been carried out, and has yet to be answered and removed.
	done *result
	// refused marks one that has failed for good, and stays only because nothing else takes it.
	refused bool
}

// hasWork reports whether a pass could get further than the last.
func (r *reader) hasWork(ctx context.Context, q status.Queue) bool {
	return q.Depth-q.Unsettled != r.remaining || !q.LastPut.Equal(r.lastPut) || !r.nextRetry.IsZero() && time.Now().After(r.nextRetry) ||
		r.awaitsDeadLetterQueue && r.hasDeadLetterQueue(ctx)
}

func (r *reader) hasDeadLetterQueue(ctx context.Context) bool {
	return r.canReject(ctx, &sdk.Message{Persistent: true})
}

// read makes a pass, and reports whether that removed any command.
func (r *reader) read(ctx context.Context, lastPut time.Time) (progressed bool) {
	p := &pass{reader: r, tried: map[uint64]*attempt{}, waiting: map[string]bool{}}
	r.lastPut, r.nextRetry = lastPut, time.Time{}
	hadDeadLetterQueue := r.hasDeadLetterQueue(ctx)
	err := p.run(ctx)
	r.remaining, r.awaitsDeadLetterQueue = len(p.held), p.left > 0 && (!hadDeadLetterQueue || !r.hasDeadLetterQueue(ctx))
	if err != nil {
		// The pass has not seen every message, so another must follow, and nothing is forgotten.
		r.remaining = -1
		maps.Copy(p.tried, r.unfinished)
	}
	r.unfinished = p.tried
	r.report(func(s *Status) {
		if s.Left, s.Detail = p.left, ""; err != nil || p.holdUp != nil {
			s.Detail = describe(cmp.Or(err, p.holdUp))
		}
	})
	return p.progressed
}

// A pass is one session, which goes through the queue from its head.
type pass struct {
	*reader
	session *broker.Session
	// stream is read again for each batch of commands.
	stream stream
	// held are the deliveries that go back at the end.
	held []sdk.Settlement
	// tried becomes the reader's unfinished, and left counts the refused ones among them.
	tried map[uint64]*attempt
	left  int
	// waiting are the users with a command that is to be retried. Their later ones wait behind it, and other users' go on.
	waiting    map[string]bool
	holdUp     error
	progressed bool
}

func (p *pass) run(ctx context.Context) (err error) {
	p.session, err = p.broker.Connect(ctx, rights.Principal{Unrestricted: true}, sdk.ConnectOptions{Application: Application, Protocol: "queued"})
	if err != nil {
		return err
	}
	defer func() {
		p.session.Settle(p.held, nil)
		_ = p.session.Close(ctx, sdk.CloseOptions{}) // It ends the session whatever it returns.
	}()
	consumer, err := p.session.Consume(ctx, sdk.Source{Queue: p.queue}, sdk.ConsumerOptions{})
	if err != nil {
		return err
	}
	for {
		p.session.Credit(consumer, prefetch)
		p.session.Drain(consumer)
		received, err := p.receive(ctx)
		retryIsDue := !p.nextRetry.IsZero() && time.Now().After(p.nextRetry)
		if err != nil || received == 0 || received < prefetch && retryIsDue {
			return err
		}
	}
}

// receive handles deliveries until the consumer has drained, and counts them.
func (p *pass) receive(ctx context.Context) (received int, _ error) {
	for {
		events, err := p.session.Receive(ctx)
		if err != nil {
			return received, err
		}
		p.stream, err = openStream(p.broker, p.queue)
		drained := false
		for _, event := range events {
			switch {
			case event.Kind != sdk.Delivered:
				drained, err = true, cmp.Or(err, event.Err)
			case err != nil:
				p.hold(event)
			default:
				received++
				err = p.handle(ctx, event)
			}
		}
		if drained || err != nil {
			return received, err
		}
	}
}

func (p *pass) hold(event sdk.Event) {
	p.held = append(p.held, sdk.Settlement{Tag: event.Tag, Outcome: sdk.Release})
}

// handle fails only if the service or the session has ended. The command then goes back marked as redelivered.
func (p *pass) handle(ctx context.Context, event sdk.Event) error {
	d := p.newDelivery(event)
	var err error
	switch {
	case d.refused:
		err = d.rejectLate(ctx)
	case d.signed && p.waiting[d.sender.User]:
		if p.hold(event); d.pause != nil {
			p.tried[event.Sequence] = d.attempt
		}
		return nil
	case time.Now().Before(d.retryAt):
		err = d.cause
	default:
		if err = d.obey(ctx); err != nil && !d.refused {
			d.scheduleRetry(err)
		}
	}
	if err == nil {
		p.progressed = true
		return nil
	}
	if ended := p.ended(ctx); ended != nil {
		return ended
	}
	p.hold(event)
	if p.tried[event.Sequence] = d.attempt; d.refused {
		p.left++
		return nil
	}
	p.waiting[d.sender.User], p.holdUp = true, cmp.Or(p.holdUp, err)
	if p.nextRetry.IsZero() || d.retryAt.Before(p.nextRetry) {
		p.nextRetry = d.retryAt
	}
	return nil
}

func (a *attempt) scheduleRetry(cause error) {
	if a.pause == nil {
		a.pause = retry.New(50*time.Millisecond, time.Second)
	}
	a.cause, a.retryAt = cause, time.Now().Add(a.pause.NextBackOff())
}

func (p *pass) ended(ctx context.Context) error { return cmp.Or(ctx.Err(), p.session.Err()) }
