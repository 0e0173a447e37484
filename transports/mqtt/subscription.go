package mqtt

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/internal/topicroot"
	"github.com/graftmq/graftmq/transports/mqtt/internal/packet"
)

const sharePrefix = "$share/"

// options are what a client has asked of a subscription, and what a kept session saves of it.
type options struct {
	QoS               byte   `json:"qos"`
	NoLocal           bool   `json:"no_local,omitzero"`
	RetainAsPublished bool   `json:"retain_as_published,omitzero"`
	ID                int    `json:"id,omitzero"`
	Selector          string `json:"selector,omitzero"`
	Level             int    `json:"level"`
	// Since is not saved: a subscription that is made again for a resumed session starts then.
	Since time.Time `json:"-"`
}

// commonOptions are those that a SUBSCRIBE gives to all its filters.
func commonOptions(request *packet.Subscribe) (common options, err error) {
	if len(request.SubscriptionIDs) > 0 {
		common.ID = request.SubscriptionIDs[0]
	}
	given := map[string]string{}
	for _, property := range request.UserProperties {
		if property.Name != "selector" && property.Name != "sublevel" && property.Name != "since" {
			continue
		}
		if _, twice := given[property.Name]; twice {
			return common, packet.Errorf(packet.ImplementationError, "the user property %q appears twice", property.Name)
		}
		given[property.Name] = property.Value
	}
	common.Selector = given["selector"]
	if common.Level, err = strconv.Atoi(cmp.Or(given["sublevel"], "1")); err != nil {
		return common, packet.Errorf(packet.ImplementationError, "the sublevel %.20q is not a number from 0 to 9", given["sublevel"])
	}
	if since, asked := given["since"]; asked {
		common.Since, err = sdk.ParseSince(since, time.Now())
	}
	return common, err
}

// A subscription is one topic filter of a client, and one subscription in the broker. Only the reading goroutine changes
// it, under the outbound's lock.
type subscription struct {
	filter string
	// pattern is filter without the name of its share, if it is shared.
	pattern string
	shared  bool
	options

	// consumer is zero while the subscription is not attached. The former one's last deliveries may still come.
	consumer, former sdk.ConsumerID
	autoAck          bool
	// root is the string of the listener's topic object.
	root topicroot.Root
	// prefetch is the consumer's credit when it holds nothing, and owed how much of that is due to be granted.
	prefetch, owed int
}

func newSubscription(filter string) (*subscription, error) {
	sub := &subscription{filter: filter, pattern: filter}
	if rest, shared := strings.CutPrefix(filter, sharePrefix); shared {
		var share string
		share, sub.pattern, _ = strings.Cut(rest, "/")
		sub.shared = true
		if share == "" || strings.ContainsAny(share, "+#") || sub.pattern == "" {
			return nil, packet.Errorf(packet.InvalidFilter, "%.200q is not $share/NAME/FILTER, with no wildcard in NAME", filter)
		}
	}
	if !packet.ValidFilter(sub.pattern) {
		return nil, packet.Errorf(packet.InvalidFilter, "the filter %.200q is empty or misuses a wildcard: each is a whole level, and # the last", filter)
	}
	return sub, nil
}

// nameOf gives the subscription's name in the broker. Escaping keeps one client's names from being another's.
func (c *connection) nameOf(sub *subscription) string {
	if sub.shared {
		return "mqtt:" + sub.filter
	}
	return "mqtt:" + url.QueryEscape(c.clientID) + ":" + sub.filter
}
