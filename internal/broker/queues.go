package broker

import (
	"cmp"
	"context"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// DefineQueue creates a queue or, if replace is set, changes the one of that name and keeps its messages.
func (b *Broker) DefineQueue(ctx context.Context, def format.QueueDefinition, replace bool) error {
	return b.change(ctx, func() error { return b.queues.Define(def, replace) })
}

// DeleteQueue deletes a queue that has no consumers. Unless purge is set it must be empty too.
func (b *Broker) DeleteQueue(ctx context.Context, name string, purge bool) error {
	return b.change(ctx, func() error {
		q, err := b.queues.Find(name)
		switch {
		case err != nil:
			return err
		case format.IsBrokersOwn(name):
			return sdk.Errorf(sdk.ReasonInUse, "queue %s is the broker's own; a history goes with its topic object's HISTORY", name)
		case q.Managed():
			return sdk.Errorf(sdk.ReasonInUse, "queue %s belongs to subscription %q; delete that instead", name, q.Owner.(*Subscription).label())
		case len(q.Consumers()) > 0:
			return sdk.Errorf(sdk.ReasonInUse, "queue %s has consumers; DISPLAY QSTATUS(%s) TYPE(HANDLE) shows whose", name, validate.Quote(name))
		case q.Depth() > 0 && !purge:
			return sdk.Errorf(sdk.ReasonQueueNotEmpty, "queue %s has a depth of %d; add PURGE to delete its messages too", name, q.Depth())
		}
		deleteQueue(q)
		return nil
	})
}

func deleteQueue(q *queue.Queue) {
	q.Delete()
	if creator, dynamic := q.Owner.(*Session); dynamic {
		delete(creator.dynamicQueues, q.Name)
	}
}

// ClearQueue deletes all the messages on a local queue, those that consumers hold included.
func (b *Broker) ClearQueue(ctx context.Context, name string) error {
	return b.change(ctx, func() error {
		q, err := b.queues.Find(name)
		if err != nil {
			return err
		}
		return q.Clear()
	})
}

// CreateQueue implements [sdk.Session]. The session needs GET on the model, and has every right on the new queue.
func (s *Session) CreateQueue(ctx context.Context, model, name string) (made string, err error) {
	err = s.change(ctx, func() (err error) {
		if model == sdk.TemporaryTopic {
			made, err = s.createTemporaryTopic()
		} else {
			made, err = s.createQueue(cmp.Or(model, s.temporaryModel()), cmp.Or(name, temporary.QueuePattern))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return made, nil
}

func (s *Session) createQueue(modelName, name string) (string, error) {
	if err := cmp.Or(s.authorizeQueue(rights.Get, modelName), s.checkHandles()); err != nil {
		return "", err
	}
	if prefix, generic := strings.CutSuffix(name, "*"); generic {
		name = temporary.NewQueueName(prefix, s.principal.User)
	} else if err := s.authorizeQueue(rights.Get, name); err != nil && !temporary.NamedFor(s.principal.User, name) {
		return "", err // or a user could take a name that others are about to put to
	}
	model, err := s.broker.queues.Model(modelName)
	if err != nil {
		return "", err
	}
	q, err := model.NewDynamic(name)
	if err == nil {
		q.Owner, s.dynamicQueues[name] = s, q
	}
	return name, err
}

// DeleteQueue implements [sdk.Session]. A queue that another session made takes DLT.
func (s *Session) DeleteQueue(ctx context.Context, name string) error {
	return s.change(ctx, func() error {
		if temporary.IsTopic(name) {
			err := s.checkOwnsTopic(name)
			if err == nil {
				s.broker.deleteTemporaryTopic(name)
			}
			return err
		}
		q, err := s.broker.queues.Find(name)
		switch err = cmp.Or(s.authorizeQueue(rights.Delete, name), err); {
		case err != nil:
			return err
		case q.Managed():
			return q.CheckNotManaged()
		case q.Type != format.LocalQueue || q.Permanence == format.Predefined:
			return sdk.Errorf(sdk.ReasonQueueTypeError, "%s is not a dynamic queue; an administrator deletes it with DELETE %s", name, q.Type)
		case q.Permanence == format.TemporaryDynamic && q.Owner != s:
			return temporary.NotOwner(name)
		}
		deleteQueue(q)
		return nil
	})
}
