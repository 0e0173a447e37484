package plugin

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/sdk/internal/framing"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

func (s *storeService) serveFrames(conn *framing.Conn) {
	serveCalls(conn, func(ctx context.Context, request []byte) error {
		response := conn.NewFrame(0)
		response.Fields(s.commit(ctx, request))
		return conn.Send(response)
	})
}

func (s *storeService) serveGets(conn *framing.Conn) {
	serveCalls(conn, func(ctx context.Context, encoded []byte) error {
		var request pb.GetRequest
		if err := request.UnmarshalVT(encoded); err != nil {
			return err
		}
		return get(ctx, s.lend, request.Keys, func() wire.Writer { return conn.NewFrame(0) }, conn.Send)
	})
}

// serveCalls reads and answers on one goroutine, which spares waking another thread. Only during a slow call does a second
// one watch for the broker to give up.
func serveCalls(conn *framing.Conn, answer func(ctx context.Context, request []byte) error) {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	watched := make(chan struct{}, 1)
	watch := func() {
		if conn.Await() != nil {
			giveUp()
		}
		watched <- struct{}{}
	}
	call := func(request *wire.Frame) error {
		slow := time.AfterFunc(100*time.Millisecond, watch)
		err := answer(ctx, request.Encoded)
		if !slow.Stop() && err == nil {
			<-watched
		}
		return err
	}
	for conn.Receive(call) == nil {
	}
}
