package rpc

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A Broker is an [sdk.Broker] at the other end of a connection. Its sessions share one stream. If that breaks
// they end with ReasonConnectionBroken, and over gRPC the next Connect opens another.
type Broker struct {
	// open starts a stream that ends with its context.
	open   func(context.Context) (stream, error)
	ctx    context.Context
	cancel context.CancelFunc

	// opening is held while current is read or replaced. It is a channel so that waiting for it can be given up.
	opening chan struct{}
	current *link
}

// NewBroker returns the broker that conn leads to. conn should have been made with [DialOptions].
func NewBroker(conn grpc.ClientConnInterface) *Broker {
	return newBroker(func(ctx context.Context) (stream, error) {
		stream, err := pb.NewBrokerClient(conn).Sessions(ctx, grpc.ForceCodecV2(wire.Codec{}), grpc.MaxCallRecvMsgSize(wire.MaxFrameBytes))
		return grpcStream{stream}, err
	})
}

func newBroker(open func(context.Context) (stream, error)) *Broker {
	ctx, cancel := context.WithCancel(context.Background())
	return &Broker{open: open, ctx: ctx, cancel: cancel, opening: make(chan struct{}, 1)}
}

// Connect implements [sdk.Broker]. It fails with ReasonBrokerUnavailable if the broker cannot be reached.
func (b *Broker) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	connect, will := connectToProto(options)
	for i := range will {
		if _, err := measureSend(&will[i]); err != nil {
			return nil, err
		}
	}
	link, err := b.link(ctx)
	if err != nil {
		return nil, err
	}
	s := link.newSession()
	e, err := s.exchange(ctx, request{head: &pb.Request{Kind: &pb.Request_Connect{Connect: connect}}, sends: will}, s.closeLate)
	if err != nil {
		link.forget(s)
		return nil, err
	}
	answer, err := e.next(ctx)
	if err != nil {
		if answer != nil {
			link.forget(s)
		}
		return nil, err
	}
	s.info = infoFromProto(answer.GetConnected())
	return s, nil
}

// Close breaks the stream, so that the broker takes the sessions still open as lost, and returns once their
// calls have failed. It leaves a gRPC connection open.
func (b *Broker) Close() {
	b.cancel()
	b.opening <- struct{}{}
	defer func() { <-b.opening }()
	if b.current != nil {
		<-b.current.finished
	}
}

func (b *Broker) link(ctx context.Context) (*link, error) {
	select {
	case b.opening <- struct{}{}:
		defer func() { <-b.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b.current != nil && b.current.ctx.Err() == nil {
		return b.current, nil
	}
	streamCtx, cancel := context.WithCancel(b.ctx)
	stop := context.AfterFunc(ctx, cancel)
	stream, err := b.open(streamCtx)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		cancel()
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "%s", status.Convert(err).Message())
	}
	b.current = &link{
		ctx: streamCtx, out: newOutbox[request](), finished: make(chan struct{}), sessions: map[uint64]*session{},
	}
	go b.current.run(stream, cancel)
	return b.current, nil
}

// A link is the client's end of a stream. Its read loop never waits for a session.
type link struct {
	ctx      context.Context
	out      *outbox[request]
	finished chan struct{}

	mu       sync.Mutex
	sessions map[uint64]*session
	lastID   uint64
	broken   error
}

func (l *link) run(stream stream, cancel context.CancelFunc) {
	defer close(l.finished)
	var writing sync.WaitGroup
	writing.Go(func() {
		writer := requestWriter{frameWriter{stream: stream}}
		l.out.run(l.ctx, writer.write)
	})
	var reader responseReader
	err := readFrames(stream, func(frame []byte) error { return reader.read(frame, l.dispatch) })
	cancel()
	// Failing a call gives its slices back to the caller, so the writer must be done with them.
	writing.Wait()

	detail := status.Convert(err).Message()
	if errors.Is(err, io.EOF) {
		detail = "the broker ended the stream"
	}
	broken := sdk.Errorf(sdk.ReasonConnectionBroken, "the connection to the broker was lost: %s", detail)
	l.mu.Lock()
	l.broken = broken
	sessions := slices.Collect(maps.Values(l.sessions))
	l.mu.Unlock()
	for _, s := range sessions {
		s.end(broken)
		s.failCalls(broken)
	}
}

func (l *link) dispatch(r response) {
	l.mu.Lock()
	s := l.sessions[r.head.Session]
	l.mu.Unlock()
	if s != nil {
		s.handle(r)
	}
}

func (l *link) newSession() *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	s := &session{link: l, id: l.lastID, ended: l.broken}
	if l.broken == nil {
		l.sessions[s.id] = s
	}
	return s
}

func (l *link) forget(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sessions, s.id)
}
