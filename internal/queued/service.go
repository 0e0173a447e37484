// Package queued is MQ's queued publish/subscribe interface. It takes the commands that applications put on the control queue and
// on the stream queues, and carries each out with its sender's rights.
//
// It is a client of the broker. It changes nothing but through a session and MQSC, and has a session only while a queue has
// commands for it.
package queued

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/retry"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a [Service]. All are required.
type Options struct {
	Broker    *broker.Broker
	Authority Authority
	// Command is [sdk.Session.Command], for a session with who's rights.
	Command func(ctx context.Context, who rights.Principal, text string, reply func(sdk.Reply) error) error
	Log     *slog.Logger
}

// An Authority is the part of a [rights.Authority] that the service needs.
type Authority interface {
	IsOpen() bool
	Refused(user string, refusal error)
}

// A Service serves one opened broker.
type Service struct {
	options Options
	broker  *broker.Broker
	stop    context.CancelFunc
	workers sync.WaitGroup
	// active is raised by a reader that has had commands, since more may well follow.
	active wake.Signal
	// logged keeps a flood of bad commands from being a flood of lines.
	logged *rate.Limiter
	// attaching is held while a reader changes a subscription or is attached to one, which takes one consumer at a time.
	attaching sync.Mutex
	// readers has a *reader for each queue that has had a message, by its name.
	readers sync.Map
}

// running has each broker's *Service, for the commands that report on it.
var running sync.Map

// Start serves a broker until Close.
func Start(options Options) *Service {
	const linesEachSecond, linesAtOnce = 5, 200
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{options: options, broker: options.Broker, stop: stop, active: wake.New(), logged: rate.NewLimiter(linesEachSecond, linesAtOnce)}
	running.Store(s.broker, s)
	s.workers.Go(func() { s.watch(ctx) })
	return s
}

// Close returns once the service has no session left, or ctx ends: an MQSC command that waits for the store ends only with the
// broker. The commands that it has not finished stay on their queues.
func (s *Service) Close(ctx context.Context) {
	s.stop()
	running.Delete(s.broker)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.workers.Wait()
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

// watch looks at the queues' depths. A consumer that waited for commands would take a connection, and keep its queue from being
// deleted. The pause between looks starts short after a command, and grows while none comes.
func (s *Service) watch(ctx context.Context) {
	pause := retry.New(time.Millisecond, 100*time.Millisecond)
	for {
		s.startReaders(ctx)
		select {
		case <-s.active:
			pause.Reset()
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) startReaders(ctx context.Context) {
	for _, name := range commandQueues(s.broker) {
		q, _ := s.broker.Queue(name)
		if q.Depth == q.Unsettled {
			continue
		}
		if _, err := openStream(s.broker, name); err != nil {
			continue // Status tells of it.
		}
		found, _ := s.readers.LoadOrStore(name, &reader{Service: s, queue: name})
		if r := found.(*reader); !r.busy.Load() && r.hasWork(ctx, q) {
			r.busy.Store(true)
			s.workers.Go(func() {
				progressed := r.read(ctx, q.LastPut)
				if r.busy.Store(false); progressed {
					s.active.Raise()
				}
			})
		}
	}
}
