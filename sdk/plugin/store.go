package plugin

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/spans"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// responseBytes is the size at which the answer to Get or Scan continues in another response.
const responseBytes = 256 << 10

var errClosed = errors.New("the storage plugin has been stopped")

type storeService struct {
	pb.UnimplementedStoreServer
	create func(sdk.Environment) (sdk.Store, error)
	store  sdk.Store
	lend   lending

	// writing keeps to one write at a time, even when the broker has given up on the last.
	writing sync.Mutex
	closed  bool
}

func (s *storeService) register(server *grpc.Server) { pb.RegisterStoreServer(server, s) }

func (s *storeService) start(env sdk.Environment, tracer *spans.Tracer) (err error) {
	s.store, err = s.create(env)
	s.lend = s.lendFromGet
	if lender, ok := s.store.(sdk.LendingStore); ok {
		s.lend = lender.Lend
	}
	s.store = tracer.Store(s.store)
	return err
}

func (s *storeService) stop() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.closed = true
	return s.store.Close()
}

// write runs calls one at a time. It drops a call whose caller gave up while it waited, since that call could
// otherwise run after the caller's next one.
func (s *storeService) write(ctx context.Context, call func() error) *pb.StoreError {
	s.writing.Lock()
	defer s.writing.Unlock()
	switch {
	case s.closed:
		return storeError(errClosed)
	case ctx.Err() != nil:
		return storeError(ctx.Err())
	}
	return storeError(call())
}

func (s *storeService) Acquire(ctx context.Context, _ *pb.AcquireRequest) (*pb.AcquireResponse, error) {
	var lease sdk.Lease
	failure := s.write(ctx, func() (err error) {
		lease, err = s.store.Acquire(ctx)
		return err
	})
	return &pb.AcquireResponse{
		Error: failure, Epoch: lease.Epoch, Sequence: lease.Sequence, Volatile: lease.Volatile,
		TermMilliseconds: uint64(lease.Term.Milliseconds()),
	}, nil
}

func (s *storeService) Redundancy(ctx context.Context, request *pb.RedundancyRequest) (*pb.RedundancyResponse, error) {
	r, err := sdk.RedundancyOf(ctx, s.store)
	if errors.Is(err, errors.ErrUnsupported) {
		return s.UnimplementedStoreServer.Redundancy(ctx, request)
	}
	return &pb.RedundancyResponse{
		Error: storeError(err), Standbys: r.Standbys, Replicas: uint32(r.Replicas), Synchronous: r.Synchronous, Members: membersOf(r),
	}, nil
}

func (s *storeService) Renew(ctx context.Context, request *pb.RenewRequest) (*pb.RenewResponse, error) {
	return &pb.RenewResponse{Error: s.write(ctx, func() error { return s.store.Renew(ctx, request.Epoch) })}, nil
}

func (s *storeService) Commit(stream pb.Store_CommitServer) error {
	for {
		var request wire.Encoded
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		response := s.commit(stream.Context(), request.Buffer.ReadOnlyData())
		request.Buffer.Free()
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

var changeLists = sync.Pool{New: func() any { return new([]sdk.Change) }}

// commit lends the store slices of the request.
func (s *storeService) commit(ctx context.Context, request []byte) *pb.CommitResponse {
	var head pb.Batch
	list := changeLists.Get().(*[]sdk.Change)
	changes, err := wire.ReadChanges(*list, request, &head)
	defer func() {
		clear(changes)
		*list = changes[:0]
		changeLists.Put(list)
	}()
	if err != nil {
		return &pb.CommitResponse{Error: storeError(err)}
	}
	ctx = spans.WithParent(ctx, head.Traceparent, "")
	batch := sdk.Batch{
		Epoch: head.Epoch, Sequence: head.Sequence, UseReserve: head.UseReserve, Headroom: int(head.Headroom), Changes: changes,
		Keepable: wire.Unpooled(request),
	}
	if failure := s.write(ctx, func() error { return s.store.Commit(ctx, batch) }); failure != nil {
		return &pb.CommitResponse{Error: failure}
	}
	return &pb.CommitResponse{Sequence: batch.Sequence}
}

func (s *storeService) Get(request *pb.GetRequest, stream pb.Store_GetServer) error {
	// gRPC sends later, so it cannot borrow.
	return get(stream.Context(), s.lendFromGet, request.Keys, func() wire.Writer { return wire.Writer{Attaches: true} }, func(w wire.Writer) error { return stream.SendMsg(&w) })
}

type lending func(ctx context.Context, keys [][]byte, use func(values [][]byte) error) error

func get(ctx context.Context, lend lending, keys [][]byte, newFrame func() wire.Writer, send func(wire.Writer) error) error {
	given := 0
	var unsent error
	err := lend(ctx, keys, func(values [][]byte) error {
		if given += len(values); given <= len(keys) {
			unsent = sendValues(values, newFrame, send)
		}
		return unsent
	})
	if err == nil && given != len(keys) {
		err = fmt.Errorf("the store gave %d values for %d keys", given, len(keys))
	}
	if err == nil || unsent != nil {
		return unsent
	}
	response := newFrame()
	response.Fields(&pb.GetResponse{Error: storeError(err)})
	return send(response)
}

func (s *storeService) lendFromGet(ctx context.Context, keys [][]byte, use func([][]byte) error) error {
	values, err := s.store.Get(ctx, keys)
	if err != nil {
		return err
	}
	return use(values)
}

func sendValues(values [][]byte, newFrame func() wire.Writer, send func(wire.Writer) error) error {
	from, size := 0, 0
	for i, value := range values {
		if size += len(value); size >= responseBytes || i == len(values)-1 {
			response := newFrame()
			response.Values(values[from : i+1])
			if err := send(response); err != nil {
				return err
			}
			from, size = i+1, 0
		}
	}
	return nil
}

func (s *storeService) Scan(request *pb.ScanRequest, stream pb.Store_ScanServer) error {
	response, size := &pb.ScanResponse{}, 0
	keys := sdk.Range{Start: request.Start, End: request.End, Limit: int(request.Limit)}
	sequence, err := s.store.Scan(stream.Context(), keys, func(key, value []byte) error {
		response.Entries = append(response.Entries, &pb.Entry{Key: key, Value: value})
		if size += len(key) + len(value); size < responseBytes {
			return nil
		}
		full := response
		response, size = &pb.ScanResponse{}, 0
		return stream.Send(full)
	})
	response.Sequence, response.Error = sequence, storeError(err)
	return stream.Send(response)
}

func storeError(err error) *pb.StoreError {
	if err == nil {
		return nil
	}
	failure := &pb.StoreError{Detail: err.Error()}
	switch {
	case errors.Is(err, sdk.ErrFenced):
		failure.Kind = pb.StoreError_KIND_FENCED
	case errors.Is(err, sdk.ErrFull):
		failure.Kind = pb.StoreError_KIND_FULL
	case errors.Is(err, sdk.ErrDamaged):
		failure.Kind = pb.StoreError_KIND_DAMAGED
	case errors.Is(err, sdk.ErrNoQuorum):
		failure.Kind = pb.StoreError_KIND_NO_QUORUM
	}
	return failure
}
