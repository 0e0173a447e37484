package core

import (
	"cmp"
	"context"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

const (
	// ProxyPrefix starts the name of every proxy subscription, and of no other.
	ProxyPrefix = "SYSTEM.PROXY."
	hostPrefix  = "SYSTEM.TOPICHOST."
)

// A Neighbour is a broker that this one exchanges publications with, and the way that it does.
type Neighbour struct {
	Broker string
	// Cluster is empty for a parent or a child.
	Cluster string
}

func (n Neighbour) subscriptionName(prefix, pattern string) string {
	return prefix + n.Broker + " " + n.Cluster + " " + pattern
}

// neighbour is whom a proxy stands for. Its name holds that, so that other subscriptions pay nothing for it.
func (sub *subscription) neighbour() Neighbour {
	_, rest, _ := strings.Cut(sub.Name, " ")
	cluster, _, _ := strings.Cut(rest, " ")
	return Neighbour{sub.QueueBroker, cluster}
}

func (sub *subscription) standsForHost() bool {
	return sub.Proxy && strings.HasPrefix(sub.Name, hostPrefix)
}

func newProxy(prefix string, n Neighbour, text string) (_ *subscription, err error) {
	sub := &subscription{durable: true}
	sub.SubscriptionDefinition = SubscriptionDefinition{
		Name: n.subscriptionName(prefix, text), Topic: text, Level: 1, Queue: PublicationsQueue, QueueBroker: n.Broker,
	}
	sub.Proxy, sub.Lifetime, sub.FullTopic = true, sdk.Durable, text
	_, err = parsePattern(text, sdk.TopicWildcards)
	return sub, err
}

// hostStandIn is like a proxy for a whole branch, but is in no audience and no listing.
func hostStandIn(host Neighbour, topic string) *subscription {
	sub, _ := newProxy(hostPrefix, host, BranchPattern(topic))
	return sub
}

// BranchPattern returns the pattern that matches a topic and all below it. The empty topic is the root.
func BranchPattern(topic string) string {
	if len(topic)+len("/"+anyLevels) > sdk.MaxTopicBytes {
		return BranchPattern(topic[:max(strings.LastIndexByte(topic, '/'), 0)])
	}
	return joinTopic(topic, anyLevels)
}

// ChangeProxies makes and deletes a neighbour's proxy subscriptions, all or none. The neighbour is sent the retained
// publications that match any in add, even one that it had already.
func (b *Broker) ChangeProxies(ctx context.Context, n Neighbour, add, remove []string) error {
	if err := cmp.Or(checkName("broker", n.Broker), checkName("cluster", cmp.Or(n.Cluster, "NONE"))); err != nil {
		return err
	}
	added := make([]*subscription, len(add))
	for i, text := range add {
		var err error
		if added[i], err = newProxy(ProxyPrefix, n, text); err != nil {
			return err
		}
	}
	return b.change(ctx, func() error {
		if err := b.journal.checkRoom(); err != nil && len(add) > 0 {
			return err
		}
		offered := map[*retained]bool{}
		for _, sub := range added {
			if old, exists := b.subscriptions.Get(sub.Name); exists {
				sub = old
			} else if err := b.createSubscription(ctx, sub, nil, false); err != nil {
				return err
			}
			b.offerRetainedToProxy(sub, offered)
		}
		for _, text := range remove {
			if sub, exists := b.subscriptions.Get(n.subscriptionName(ProxyPrefix, text)); exists {
				b.deleteSubscription(sub, nil)
			}
		}
		return nil
	})
}

func checkNotProxy(name string) error {
	if strings.HasPrefix(name, ProxyPrefix) {
		return sdk.Errorf(sdk.ReasonSubscriptionNameError,
			"%.200q starts with %s, which is kept for other brokers' proxies; one goes when that broker's last subscriber does", name, ProxyPrefix)
	}
	return nil
}
