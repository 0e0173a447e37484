package host

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/graftmq/graftmq/sdk/heap"
	"github.com/graftmq/graftmq/sdk/internal/framing"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/shm"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A getter carries one Get at a time without gRPC. Each takes memory, so there are few, and gRPC serves while they are busy.
type getter struct {
	busy   sync.Mutex
	conn   *framing.Conn
	hangUp context.CancelFunc
}

func (s *remoteStore) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	if len(keys) > 0 && ctx.Err() == nil {
		if g := s.idleGetter(); g != nil {
			defer g.busy.Unlock()
			return s.getOver(ctx, g, keys)
		}
	}
	streamCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.client.Get(streamCtx, &pb.GetRequest{Keys: keys})
	if err != nil {
		return nil, s.process.callError(ctx, err)
	}
	// Reading on to the end of the stream shows up a value too many.
	return s.receiveValues(ctx, framing.OverGRPC(stream), len(keys), len(keys)+1)
}

// idleGetter returns one that is connected and marked as busy, or nil.
func (s *remoteStore) idleGetter() *getter {
	for i := range s.getters {
		g := &s.getters[i]
		if !g.busy.TryLock() {
			continue
		}
		if g.conn == nil {
			var life context.Context
			life, g.hangUp = context.WithCancel(s.process.child.life)
			g.conn = dialFrames(life, s.process.getSocket, shm.Offer)
		}
		if g.conn != nil {
			return g
		}
		g.hangUp()
		g.busy.Unlock()
		break
	}
	return nil
}

// getOver closes the connection after any failure, so that the rest of an answer is not taken for the next.
func (s *remoteStore) getOver(ctx context.Context, g *getter, keys [][]byte) (values [][]byte, err error) {
	stillWanted := context.AfterFunc(ctx, g.hangUp)
	request := g.conn.NewFrame(0)
	request.Fields(&pb.GetRequest{Keys: keys})
	done := s.process.beginRead()
	err = g.conn.Send(request)
	if done(); err != nil {
		err = s.process.callError(ctx, err)
	} else {
		values, err = s.receiveValues(ctx, g.conn, len(keys), len(keys))
	}
	if !stillWanted() || err != nil {
		g.hangUp()
		g.conn = nil
	}
	return values, err
}

// receiveValues reads until it has enough values or the stream ends, and must then have so many.
func (s *remoteStore) receiveValues(ctx context.Context, from framing.Stream, wanted, enough int) ([][]byte, error) {
	values := make([][]byte, 0, wanted)
	for len(values) < enough {
		var response pb.GetResponse
		done := s.process.beginRead()
		err := from.Receive(func(frame *wire.Frame) (err error) {
			if values, err = wire.ReadValues(values, frame, &response); enough > wanted {
				heap.Dropped(len(frame.Encoded)) // gRPC has had it in pieces too.
			}
			return err
		})
		done()
		if errors.Is(err, io.EOF) && enough > wanted {
			break
		}
		if err != nil {
			return nil, s.process.callError(ctx, err)
		}
		if response.Error != nil {
			return nil, storeError{response.Error}
		}
	}
	if len(values) != wanted {
		return nil, s.process.nonsense("it gave %d values for %d keys", len(values), wanted)
	}
	return values, nil
}
