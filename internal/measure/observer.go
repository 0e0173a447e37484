package measure

import (
	"time"

	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// An Observer is what is left to time and trace of a batch of sends until it is answered.
type Observer struct {
	// Timer is nil for an empty batch.
	Timer  Timer
	Start  time.Time
	traces map[int]*tracing.Send
}

// Follow adds the trace of the send with that index.
func (o *Observer) Follow(index int, send *tracing.Send) {
	if o.traces == nil {
		o.traces = map[int]*tracing.Send{}
	}
	o.traces[index] = send
}

// Finish takes a result for each send, or one failure for all.
func (o Observer) Finish(results []sdk.Result, failure error) {
	if o.Timer != nil {
		o.Timer.Sent(time.Since(o.Start))
	}
	for i, send := range o.traces {
		if failure != nil {
			send.End(sdk.Result{Err: failure})
		} else {
			send.End(results[i])
		}
	}
}
