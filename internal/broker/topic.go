package broker

import (
	"context"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
)

// DefineTopic creates a topic object or, if replace is set, replaces the one of that name.
func (b *Broker) DefineTopic(ctx context.Context, def format.TopicDefinition, replace bool) error {
	return b.change(ctx, func() error {
		if err := b.topics.Define(def, replace); err != nil {
			return err
		}
		b.network.Redefined()
		b.redefined()
		return nil
	})
}

// DeleteTopic deletes a topic object. Publishers and subscriptions carry on with what is then inherited.
func (b *Broker) DeleteTopic(ctx context.Context, name string) error {
	return b.changeYielding(ctx, func(y monitor.Yield) error {
		if err := b.topics.Delete(name); err != nil {
			return err
		}
		b.network.Redefined()
		b.reauthorize(y.Step) // Rights on the object no longer cover its branch.
		return nil
	})
}
