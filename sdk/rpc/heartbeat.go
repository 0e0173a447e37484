package rpc

import (
	"time"

	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// minHeartbeat bounds the work that a client can ask for by doing nothing.
const minHeartbeat = 20 * time.Millisecond

// beat sends an empty response at each interval until the session ends. The broker beats unasked, because a
// client's ping could wait behind a large message of its own.
func (s *servedSession) beat(interval time.Duration) {
	ticker := time.NewTicker(max(interval, minHeartbeat))
	defer ticker.Stop()
	for s.stream.out.waitBelow(s.ctx, maxUnreadResponses) == nil {
		select {
		case <-ticker.C:
			s.tell(response{head: &pb.Response{}})
		case <-s.ctx.Done():
			return
		}
	}
}
