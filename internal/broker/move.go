package broker

import (
	"cmp"
	"context"

	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

// ReplayDeadLetters moves the dead letters on a queue that choose picks to where they were going, each in one step, and
// returns once that is on disk. who needs GET on the queue, and PUT on each destination, or PUB on the topic if that is a
// managed queue. choose runs under the broker's lock.
func (b *Broker) ReplayDeadLetters(ctx context.Context, who rights.Principal, name string, choose func(sdk.DeadLetter) bool) (replays []transfer.Replay, err error) {
	if err := b.Authorize(who, rights.Get, rights.Queue(name)); err != nil {
		return nil, b.audited(who, err)
	}
	err = b.changeYielding(ctx, func(y monitor.Yield) (err error) {
		replays, err = b.copier.Replay(ctx, y, name, transfer.Replayer{
			Chooses: choose, QueueFor: b.queueFor, IsHere: b.IsHere,
			MayPut:     func(name string) error { return b.Authorize(who, rights.Put, rights.Queue(name)) },
			MayPublish: func(topic string) error { return b.AuthorizeTopic(who, rights.Publish, topic) },
		})
		return err
	})
	return replays, cmp.Or(err, ctx.Err())
}

// queueFor allows for an administrator who has mended a dead letter's subscription by giving it another queue.
func (b *Broker) queueFor(letter *sdk.DeadLetter) string {
	if sub, exists := b.named(letter.Subscription); exists && sub.Queue != "" && !sub.Created.After(letter.Time) {
		return sub.queueName()
	}
	return letter.Queue
}

// MoveMessages makes a move of the messages that a selector, unless it is empty, picks. It checks no rights. It counts those
// that have been moved, and are on disk, also if it fails.
func (b *Broker) MoveMessages(ctx context.Context, move transfer.Move, selector string) (moved int, _ error) {
	selection, stopped := b.engines.Pick(ctx, selector)
	if stopped != nil {
		return 0, stopped
	}
	err := b.changeYielding(context.WithoutCancel(ctx), func(y monitor.Yield) error {
		var picks queue.Selector
		if filter := b.router.NewFilter(selection); filter != nil {
			defer filter.Close()
			picks = filter.Evaluate
		}
		moved, stopped = b.copier.Move(ctx, y, move, picks)
		return nil
	})
	return moved, cmp.Or(err, stopped)
}
