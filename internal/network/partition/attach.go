package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/rpc"
)

// The functions in this file wait for other brokers. They run beside a remote consumer's goroutine, and so read only fields
// that never change.

// An attempt is an attachment to a broker's point, or why there is none.
type attempt struct {
	broker     string
	attachment *attachment
	err        error
}

// attach tries every one of some brokers and, if none serves, the best of the others that does.
func (rc *remoteConsumer) attach(ctx context.Context, every, others []string) []attempt {
	attempts := inParallel(every, func(broker string) attempt { return rc.attachTo(ctx, broker) })
	if slices.ContainsFunc(attempts, func(a attempt) bool { return a.err == nil }) {
		return attempts
	}
	for _, r := range rc.rank(ctx, others) {
		a := attempt{broker: r.broker, err: r.err}
		if a.err == nil {
			a = rc.attachTo(ctx, r.broker)
		} else {
			a.err = unavailable(a.err)
		}
		attempts = append(attempts, a)
		if a.err == nil {
			break
		}
	}
	return attempts
}

// rank puts first the point with the most messages waiting, and then that with the fewest consumers.
func (rc *remoteConsumer) rank(ctx context.Context, brokers []string) []report {
	queue := rc.get.Source.Queue
	reports := inParallel(brokers, func(broker string) report {
		if len(brokers) == 1 {
			return report{broker: broker}
		}
		return rc.service.ask(ctx, broker, []string{queue})
	})
	rand.Shuffle(len(reports), func(i, j int) { reports[i], reports[j] = reports[j], reports[i] })
	slices.SortStableFunc(reports, func(a, b report) int {
		x, y := a.statuses[queue], b.statuses[queue]
		return cmp.Or(cmp.Compare(y.Waiting, x.Waiting), cmp.Compare(x.Consumers, y.Consumers))
	})
	return reports
}

func inParallel[To, Result any](each []To, call func(To) Result) []Result {
	results := make([]Result, len(each))
	var calls sync.WaitGroup
	for i, to := range each {
		calls.Go(func() { results[i] = call(to) })
	}
	calls.Wait()
	return results
}

func (rc *remoteConsumer) attachTo(ctx context.Context, broker string) attempt {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	a := &attachment{since: time.Now(), more: wake.New()}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	err := rc.connect(ctx, a, broker)
	if err == nil {
		// It is never AutoAck, or what is on its way would be lost with the link.
		a.consumer, err = a.session.Consume(ctx, rc.get.Source, sdk.ConsumerOptions{})
	}
	if err == nil {
		return attempt{broker: broker, attachment: a}
	}
	if ctx.Err() != nil {
		err = errNoAnswer
	}
	a.close(ctx, false)
	return attempt{broker: broker, err: err}
}

func (rc *remoteConsumer) connect(ctx context.Context, a *attachment, broker string) error {
	node := rc.service.node
	if broker == node.Name() {
		// The broker has checked the consumer's rights, by the name that it used.
		s, err := node.Broker().Connect(ctx, rights.Principal{User: rc.get.User, Unrestricted: true}, sessionOptions(broker, rc.id, rc.get.Application))
		if err == nil {
			a.at = rc.service.self()
			a.session = participant{s, rc.service, a.at}
		}
		return err
	}
	// The carrier may be opened on another goroutine.
	var peer atomic.Pointer[network.Peer]
	remote := rpc.NewBrokerOver(func(ctx context.Context) (rpc.Carrier, error) {
		pipe, err := getStream.Open(ctx, node, network.Target{Broker: broker})
		if err != nil {
			return nil, errors.New(detailOf(err))
		}
		peer.Store(&pipe.Peer)
		return carrier{pipe}, nil
	})
	context.AfterFunc(a.ctx, remote.Close)
	s, err := remote.Connect(ctx, sdk.ConnectOptions{ClientID: rc.id, Application: rc.get.Application})
	if err == nil {
		a.session, a.at = s, partyOf(*peer.Load())
	}
	return err
}

// close returns once the point has its outcomes on disk and has taken back the rest, or ctx ends.
func (a *attachment) close(ctx context.Context, lost bool) {
	defer a.cancel()
	if a.session != nil {
		_ = a.session.Close(ctx, sdk.CloseOptions{Lost: lost}) // Each outcome has an answer of its own.
	}
}

func unavailable(cause error) error {
	return sdk.Errorf(sdk.ReasonBrokerUnavailable, "%s", detailOf(cause))
}

// unreachable reports whether a point could not be reached, as opposed to having refused.
func unreachable(err error) bool {
	reason := sdk.ReasonOf(err)
	return reason.Retryable() || reason == sdk.ReasonTakenOver || reason == sdk.ReasonConnectionStopped || reason == sdk.ReasonSessionClosed
}

func describe(failures []attempt) string {
	causes := make([]string, len(failures))
	for i, a := range failures {
		causes[i] = fmt.Sprintf("%s (%s)", a.broker, detailOf(a.err))
	}
	return strings.Join(causes, ", ")
}

// detailOf gives an error's words without its reason code.
func detailOf(err error) string {
	if failure, ok := errors.AsType[*sdk.Error](err); ok {
		return failure.Detail
	}
	return err.Error()
}
