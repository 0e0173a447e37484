package broker

import (
	"context"
	"slices"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// start recovers the broker in its store, or creates one there, and sets it going.
func (b *Broker) start(ctx context.Context, y monitor.Yield) error {
	name, isNew, err := b.journal.Identify(ctx, y, b.Name())
	if err != nil {
		return err
	}
	b.options.Name = name
	if isNew {
		b.createSystemObjects()
		b.options.Authority.Load(nil)
	} else if err := b.recover(ctx, y); err != nil {
		return err
	}
	b.journal.Start()
	b.monitor.Go(func() { b.keepHouse(b.monitor.Context()) })
	return nil
}

func (b *Broker) createSystemObjects() {
	now := b.monitor.Now()
	b.setDefinition(format.NewBrokerDefinition(now))
	for _, def := range format.SystemTopics(now) {
		b.topics.Save(&def)
	}
	for _, def := range format.SystemQueues(now) {
		b.queues.Add(def)
	}
}

// recover loads everything but the backlogs, of which it reads only the summaries.
func (b *Broker) recover(ctx context.Context, y monitor.Yield) error {
	queues := b.queues.Recover()
	// Each kind refers only to those before it.
	err := b.journal.Recover(ctx, y, slices.Concat(
		[]journal.Loader{
			{Kind: format.KindBroker, Load: format.FromJSON(func(def *format.BrokerDefinition) error { b.definition.Store(def); return nil })},
			b.topics.Loader(),
			b.records.Loader(),
			b.retained.Loader(),
			{Kind: format.KindSummary, Load: queues.LoadSummary},
			{Kind: format.KindQueue, Load: format.FromJSON(queues.LoadQueue)},
			{Kind: format.KindMissed, Load: queues.LoadMissed},
			{Kind: format.KindPublisher, Load: b.duplicates.Load},
			b.takenIDs.Loader(),
		},
		b.network.Loaders(),
		b.clients.Loaders(),
		[]journal.Loader{{Kind: format.KindSubscription, Load: format.FromJSON(b.recoverSubscription)}},
	)...)
	if err != nil {
		return err
	}
	if b.definition.Load() == nil {
		return format.Damaged(format.KindBroker.Key())
	}
	b.options.Authority.Load(b.records.All())

	queues.Finish()
	b.histories.Recover()
	b.copier.Resume()
	for _, sub := range b.subscriptions.Values() {
		if sub.Replay != nil {
			b.histories.Resume(subscriber{b, sub}, *sub.Replay)
		}
		if sub.Lifetime == sdk.WithSession && len(sub.clients) == 0 {
			b.deleteSubscription(sub, nil)
		} else if engine := sub.Selection.Engine; engine != "" && !b.options.Engines.HasSelector(engine) {
			b.options.Log.Error("a durable subscription's selector engine is not installed, so publications on its topic will fail; install the plugin, or delete the subscription",
				"subscription", sub.Name, "engine", engine, "topic", sub.FullTopic, "command", "DELETE SUB("+validate.Quote(sub.Name)+")")
		}
	}
	b.clients.Resume()
	return nil
}

func (b *Broker) recoverSubscription(record *format.SubscriptionRecord) error {
	sub := newSubscription(*record, true)
	_, err := core.ParsePattern(sub.FullTopic, sub.Wildcards)
	if sub.ManagedQueue != "" && err == nil {
		sub.managed, err = b.queues.Find(sub.ManagedQueue)
	}
	if err != nil {
		return format.Damaged(sub.key())
	}
	for _, id := range sub.KeptBy {
		if c := b.clients.Get(id); c != nil {
			sub.keepWith(c)
		}
	}
	b.installSubscription(sub)
	if sub.Offer != nil {
		b.offers.Resume(subscriber{b, sub}, *sub.Offer)
	}
	return nil
}
