package broker

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/sdk"
)

// Authorize returns a ReasonNotAuthorized error unless who has the right on the object. It takes no lock, and does not
// report a refusal to the authority.
func (b *Broker) Authorize(who rights.Principal, right rights.Right, object rights.Object) error {
	return rights.Check(b.options.Authority, who, right, nil, object)
}

func (b *Broker) authorizeConnect(who rights.Principal) error {
	return b.Authorize(who, rights.Connect, rights.Object{Type: rights.ObjectBroker, Name: b.Name()})
}

// AuthorizeTopic is like Authorize for a topic string. A grant on any topic object at or above it is enough.
func (b *Broker) AuthorizeTopic(who rights.Principal, right rights.Right, topic string) error {
	if who.Unrestricted {
		return nil
	}
	return b.authorizeLevels(who, right, topic, strings.Split(topic, "/"))
}

// authorizeLevels checks a right at the node that levels lead to. It needs no lock.
func (b *Broker) authorizeLevels(who rights.Principal, right rights.Right, topic string, levels []string) error {
	return rights.Check(b.options.Authority, who, right, func() string { return fmt.Sprintf("topic %q", topic) }, b.topics.Guards(levels)...)
}

// audited passes err on, having told the authority if it is a refusal. It needs no lock.
func (b *Broker) audited(who rights.Principal, err error) error {
	if reason := sdk.ReasonOf(err); reason == sdk.ReasonNotAuthorized || reason == sdk.ReasonIdentityMismatch {
		b.options.Authority.Refused(who.User, err)
	}
	return err
}

func (s *Session) audited(err error) error { return s.broker.audited(s.principal, err) }

// findQueue looks for the queue before it checks the right, as MQ does, so that a transport can tell a queue's name
// from a topic string for any user.
func (s *Session) findQueue(right rights.Right, name string) (*queue.Queue, error) {
	q, err := s.broker.queues.Find(name)
	if err != nil {
		return nil, err
	}
	if err = s.authorizeQueue(right, name); err == nil && strings.HasPrefix(name, format.HistoryPrefix) {
		err = s.broker.AuthorizeTopic(s.principal, rights.Subscribe, q.HistoryOf)
	}
	return q, err
}

// authorizeQueue checks a right on a queue by the name that the session uses for it.
func (s *Session) authorizeQueue(right rights.Right, name string) error {
	if _, madeIt := s.dynamicQueues[name]; madeIt || right == rights.Put && s.broker.isTemporaryQueue(name) {
		return nil
	}
	return s.broker.Authorize(s.principal, right, rights.Queue(name))
}

// authorizeStem checks a right on a subscription's pattern, at its levels before any wildcard.
func (s *Session) authorizeStem(right rights.Right, sub *Subscription) error {
	if s.principal.Unrestricted {
		return nil
	}
	return s.broker.authorizeLevels(s.principal, right, sub.FullTopic, sub.Pattern().Stem())
}

func (s *Session) authorizeCreate(sub *Subscription) error {
	if temporary.IsTopic(sub.FullTopic) {
		return cmp.Or(s.checkOwnsTopic(sub.FullTopic), s.authorizeLevelAndQueue(sub))
	}
	return cmp.Or(s.authorizeStem(rights.Subscribe, sub), s.authorizeLevelAndQueue(sub))
}

func (s *Session) authorizeLevelAndQueue(sub *Subscription) error {
	if sub.Admin {
		return nil // The administrator has vouched for them.
	}
	if sub.Level > 1 {
		if err := s.authorizeStem(rights.Control, sub); err != nil {
			return err
		}
	}
	if sub.Queue != "" {
		return s.authorizeQueue(rights.Put, sub.Queue)
	}
	return nil
}

// authorizeResume follows MQ, where SUB includes RESUME.
func (s *Session) authorizeResume(sub *Subscription) error {
	if temporary.IsTopic(sub.FullTopic) {
		return s.authorizeCreate(sub)
	}
	if noSub := s.authorizeStem(rights.Subscribe, sub); noSub != nil {
		if err := s.authorizeStem(rights.Resume, sub); err != nil && sub.durable() {
			return err
		} else if err != nil {
			return noSub // the right that it was made by
		}
	}
	if who := s.principal; !sub.AnyUser && sub.User != who.User && !sub.ownerless() && !who.Unrestricted {
		return sdk.Errorf(sdk.ReasonIdentityMismatch, "subscription %.200q belongs to another user than %q; use another name, or ALTER SUB with VARUSER(ANY)", sub.label(), who.User)
	}
	return s.authorizeLevelAndQueue(sub)
}

// authorizeUnsubscribe lets an owner clean up even after losing its rights. RESUME alone does not let anyone else throw a
// backlog away.
func (s *Session) authorizeUnsubscribe(sub *Subscription) error {
	if sub.Lifetime == sdk.WithSession || !sub.Admin && sub.User == s.principal.User {
		return nil
	}
	if sub.Admin {
		return cmp.Or(s.authorizeStem(rights.Delete, sub), s.authorizeResume(sub))
	}
	return cmp.Or(s.authorizeCreate(sub), s.authorizeResume(sub))
}

// Reauthorize ends every session and consumer that no longer has the rights it started with.
func (b *Broker) Reauthorize() {
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	b.reauthorize(y.Step)
}

func (b *Broker) reauthorize(step monitor.Step) {
	b.redefined()
	for s := range monitor.Each(&b.sessions, step) {
		if s.principal.Unrestricted {
			continue
		}
		if err := b.authorizeConnect(s.principal); err != nil {
			s.end(s.audited(err), sdk.CloseOptions{})
			continue
		}
		for _, c := range s.consumers {
			c.reauthorize()
			step()
		}
	}
}

func (c *consumer) reauthorize() {
	if c.session.principal.Unrestricted {
		return
	}
	if err := c.checkRights(); err != nil {
		c.Dismiss(c.session.audited(err))
	}
}

func (c *consumer) checkRights() error {
	if c.subscription != nil {
		if err := c.session.authorizeResume(c.subscription); err != nil || c.queueName == "" {
			return err
		}
	}
	if c.remoteQueue != "" {
		return c.session.authorizeQueue(c.right, c.queueName)
	}
	_, err := c.session.findQueue(c.right, c.queueName)
	return err
}
