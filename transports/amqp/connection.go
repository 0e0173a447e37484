package amqp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/transit"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/amqp/internal/message"
	"github.com/graftmq/graftmq/transports/internal/listener"
	"github.com/graftmq/graftmq/transports/internal/topicroot"
)

// closeTimeout bounds the wait for the broker to close a session.
const closeTimeout = 10 * time.Second

// The ordinary ends of a connection.
var (
	errClosed   = errors.New("the client closed the connection")
	errGone     = errors.New("the client has gone")
	errStopping = sdk.Errorf(sdk.ReasonBrokerStopping, "the AMQP listener is stopping; connect again")
)

type connection struct {
	*transport
	wire
	turns
	ctx    context.Context
	broker sdk.Session
	limits sdk.SessionInfo
	// topicObject roots the client's topics. roots are the strings of topic objects, as far as they are known.
	topicObject string
	roots       map[string]topicroot.Root
	// container and qpidJMS are from the client's open.
	container string
	qpidJMS   bool
	// ended is why the connection ends.
	ended error
	// failed is set if the client closed it with an error of its own.
	failed bool

	sessions  map[uint16]*session
	links     int
	consumers map[sdk.ConsumerID]*outgoing
	// events brings batches to a turn that waits for them, and is closed when the session on the broker ends. pending are
	// those that have been taken and not yet handled.
	events  chan []sdk.Event
	pending []sdk.Event
	// active are the outgoing links that may have something to do.
	active []*outgoing

	transactions     map[string]*transaction
	lastTransaction  uint64
	transactionBytes int
	// continued are the incoming links that wait for more frames of a message.
	continued map[*incoming]bool

	// These are gathered through a turn, and go to the broker as batches.
	sends       []sdk.Send
	receipts    []receipt
	settlements []sdk.Settlement
	// large has the memory of the last of sends, if that came in several frames.
	large *transit.Body
	// located holds the addresses that have been looked up in this turn.
	located map[message.Address]location

	// submissions are calls that may block, for the goroutine that sends. answers are what the broker has said to them.
	submissions, answers *mailbox
	unanswered           int

	partialBytes, unansweredBytes, waitingBytes int
	// backlog counts waitingBytes against the budget.
	backlog transit.Backlog
}

func newConnection(ctx context.Context, t *transport, socket net.Conn) *connection {
	return &connection{
		transport: t, wire: newWire(socket), turns: newTurns(), ctx: ctx, backlog: t.budget.NewBacklog(),
		sessions: map[uint16]*session{}, consumers: map[sdk.ConsumerID]*outgoing{}, transactions: map[string]*transaction{},
		continued: map[*incoming]bool{}, located: map[message.Address]location{}, roots: map[string]topicroot.Root{},
		events: make(chan []sdk.Event), submissions: newMailbox(), answers: newMailbox(),
	}
}

// serve returns an error only if there is something for an operator to know.
func (c *connection) serve(broker sdk.Broker, options sdk.ConnectOptions) error {
	defer c.hangUp()
	err := c.exchangeHeaders(broker, &options)
	if err != nil {
		err = c.socketFailure(err)
	} else {
		if err = c.open(broker, options); err == nil {
			c.run()
			err = c.finish()
			c.releaseMemory()
		}
		if errors.Is(err, errClosed) {
			send(c, 0, frame.Close{})
		} else if !errors.Is(err, errGone) {
			send(c, 0, frame.Close{Error: c.report(err)})
		}
	}
	if errors.Is(err, errClosed) || errors.Is(err, errGone) {
		return nil
	}
	return err
}

func (c *connection) releaseMemory() {
	c.backlog.Set(0)
	for l := range c.continued {
		l.takePartial().Release()
	}
	for _, tx := range c.transactions {
		tx.sends.Release()
	}
}

func (c *connection) submit() {
	for {
		select {
		case <-c.submissions.ready:
			c.submissions.run()
		case <-c.helping.Done():
			return
		}
	}
}

// expect returns a function for any goroutine to call once, with what to do about the broker's answer.
func (c *connection) expect() (answer func(func())) {
	c.unanswered++
	return func(handle func()) {
		c.answers.post(func() {
			c.unanswered--
			handle()
		})
	}
}

func (c *connection) handleFrames(readErr error) {
	if readErr != nil {
		c.fail(c.socketFailure(readErr))
	}
	for c.ended == nil && c.frames.Ready() {
		f, err := c.frames.Next(frame.AMQP)
		c.fail(err)
		if err == nil {
			c.fail(c.handle(f))
		}
	}
}

func (c *connection) handle(f frame.Frame) error {
	switch f.Kind {
	case codec.Undescribed:
		return nil
	case codec.Begin:
		return c.begin(f)
	case codec.Close:
		closing, err := frame.ReadClose(f.Fields)
		c.failed = closing.Error != nil
		return cmp.Or(err, errClosed)
	}
	if s := c.sessions[f.Channel]; s != nil {
		return s.handle(f)
	}
	return frame.Errorf(frame.IllegalState, "frame 0x%x came on channel %d, which has no session", f.Kind, f.Channel)
}

// awaitAnswers takes the broker's answers to all that it has been given, for a while even if the transport stops.
func (c *connection) awaitAnswers() {
	var graceOver <-chan time.Time
	stopping := c.ctx.Done()
	for c.flush(); c.unanswered > 0; c.flush() {
		select {
		case <-c.answers.ready:
			c.answers.run()
		case <-stopping:
			stopping, graceOver = nil, time.After(listener.Grace)
		case <-graceOver:
			return
		}
	}
}

// finish lets the broker have what the client sent before it went, and closes the session. It returns what to tell the client.
func (c *connection) finish() error {
	closed := errors.Is(c.ended, errClosed)
	orderly := closed && !c.failed
	for _, l := range c.consumers {
		l.stopConsumer()
	}
	// Otherwise the broker takes back what the client held, in a transaction or not, and blames each link's oldest.
	if orderly {
		for _, tx := range c.transactions {
			c.rollBack(tx)
		}
	}
	c.awaitAnswers()
	if orderly {
		for _, l := range c.consumers {
			l.releaseUnsettled()
		}
		c.flushSettlements()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), closeTimeout)
	defer cancel()
	lost := !orderly && !errors.Is(c.ended, errStopping)
	if err := c.broker.Close(ctx, sdk.CloseOptions{Lost: lost}); err != nil && closed {
		return err // or the client would take its last acknowledgements to be on disk
	}
	return c.ended
}
