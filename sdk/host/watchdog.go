package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// limits are how long a plugin may take.
type limits struct {
	handshake, start, stop time.Duration
	// ping finds a frozen process. One that waits for a slow disk still answers.
	ping time.Duration
	// selector and store find a live process that is stuck in a request.
	selector, store time.Duration
}

var defaultLimits = limits{
	handshake: 10 * time.Second, start: 30 * time.Second, stop: 5 * time.Second,
	ping: 4 * time.Second, selector: 5 * time.Second, store: time.Minute,
}

// debts counts the requests that a plugin has been sent and has answered, which costs a hot path less than
// a timer for each.
type debts struct {
	asked, answered atomic.Uint64
	// limit is how long, in nanoseconds, the plugin may owe an answer without making progress.
	limit atomic.Int64
}

// watch kills the plugin if it hangs. It counts ticks rather than reading the clock, so that time for which
// the broker itself was frozen or starved is not held against the plugin.
func (p *Process) watch() {
	const ticksPerPing = 4
	tick := p.limits.ping / (4 * ticksPerPing)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()

	pongs := make(chan uint64, 1)
	var pinging bool
	var silent, stuck time.Duration
	var progress, answered uint64
	for ticks := 1; ; {
		select {
		case <-p.child.life.Done():
			return
		case latest := <-pongs:
			if latest != progress {
				progress, stuck = latest, 0
			}
			pinging, silent = false, 0
			continue
		case <-ticker.C:
			ticks++
		}

		if pinging {
			silent += tick
		} else if ticks%ticksPerPing == 0 {
			pinging = true
			go p.ping(pongs)
		}
		stuck += tick
		if latest := p.debts.answered.Load(); latest != answered || latest == p.debts.asked.Load() {
			answered, stuck = latest, 0
		}

		if silent >= p.limits.ping {
			p.child.abort(fmt.Errorf("the plugin was killed: it did not answer a ping for %v", p.limits.ping))
		} else if limit := time.Duration(p.debts.limit.Load()); stuck > limit {
			p.child.abort(fmt.Errorf("the plugin was killed: it was stuck in a request for %v", limit))
		}
	}
}

func (p *Process) ping(pongs chan<- uint64) {
	response, err := p.plugin.Ping(p.child.life, &pb.PingRequest{})
	if err != nil {
		p.child.abort(fmt.Errorf("the plugin was killed: its ping failed: %w", p.callError(p.child.life, err)))
		return
	}
	pongs <- response.Progress
}

// callError explains a failed call. A broken connection is most often the first sign of a death, whose cause
// is worth a moment's wait.
func (p *Process) callError(ctx context.Context, err error) error {
	if code := status.Code(err); code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded || errors.Is(err, io.EOF) {
		select {
		case <-p.child.life.Done():
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.Err() != nil:
		return p.Err()
	case errors.Is(err, io.EOF):
		return errors.New("the plugin ended the stream without an answer")
	}
	return fmt.Errorf("the call of the plugin failed: %w", err)
}

// nonsense kills a plugin that can no longer be trusted, and returns why.
func (p *Process) nonsense(format string, args ...any) error {
	err := fmt.Errorf("%w: %s", ErrNonsense, fmt.Sprintf(format, args...))
	p.child.abort(err)
	return err
}

func unimplemented(err error) bool { return status.Code(err) == codes.Unimplemented }
