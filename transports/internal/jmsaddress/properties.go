package jmsaddress

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// The values of persistence, priority and expiry that have names in IBM MQ.
const (
	asApplication = -2
	asDestination = -1
	persistent    = 2
	// highSpeed is NPMCLASS(HIGH)'s persistence. On a queue of any other class IBM MQ makes the message persistent.
	highSpeed = 3
)

// harmless are the properties that tune IBM's own client, or ask for MQ's headers and character sets. None changes
// who gets a message, or how safely.
var harmless = []string{
	"brokerCCDurSubQueue", "brokerDurSubQueue", "brokerPubQueue", "brokerPubQueueManager", "brokerVersion", "CCSID",
	"destDescription", "encoding", "failIfQuiesce", "mdMessageContext", "mdReadEnabled", "mdWriteEnabled", "messageBody",
	"multicast", "putAsyncAllowed", "readAheadAllowed", "readAheadClosePolicy", "receiveCCSID", "receiveConversion",
	"replyToStyle", "targetClient",
}

// Properties are what a URI says about the use of its destination. A sender ignores those that are for receivers, and the
// reverse, so one address can serve both. The zero Properties change nothing.
type Properties struct {
	// Wildcards is the scheme of a subscriber's pattern.
	Wildcards sdk.Wildcards
	// Gather has a consumer take from every point of a partitioned queue.
	Gather bool
	// RequestOnly asks for the retained publications, and for no others.
	RequestOnly bool
	// OmitProperties leaves out the properties that a transport would add to a publication.
	OmitProperties bool

	persistence, priority, expiry, publicationLevel, subscriptionLevel override
	localScope                                                         bool
	since                                                              time.Time
}

// An override replaces what a client has said in another way, if it is set.
type override struct {
	set   bool
	value int64
}

// The kinds of address that a property may be in.
const (
	inQueue = 1 << iota
	inTopic
)

// A property is one that has an effect. read reports whether the value is among those that allowed describes.
type property struct {
	name    string
	in      int
	allowed string
	read    func(p *Properties, value string) bool
}

var properties = []property{
	{"persistence", inQueue | inTopic, "2 or 3 (persistent), 1 (not persistent), -1 (DEFPSIST) or -2 (as the sender says)", func(p *Properties, value string) bool {
		return p.persistence.read(value, asApplication, highSpeed) && p.persistence.value != 0
	}},
	{"priority", inQueue | inTopic, "0 to 9, -1 (DEFPRTY) or -2 (as the sender says)", func(p *Properties, value string) bool {
		return p.priority.read(value, asApplication, sdk.MaxPriority)
	}},
	{"expiry", inQueue | inTopic, "a number of milliseconds, 0 (unlimited) or -2 (as the sender says)", func(p *Properties, value string) bool {
		return p.expiry.read(value, asApplication, math.MaxInt64/int64(time.Millisecond)) && p.expiry.value != asDestination
	}},
	// A queue may be an alias of a topic, so its senders have these two as well.
	{"publevel", inQueue | inTopic, "0 to 9", func(p *Properties, value string) bool { return p.publicationLevel.read(value, 0, sdk.MaxLevel) }},
	{"pubscope", inQueue | inTopic, "qmgr or all", func(p *Properties, value string) bool { return choose(&p.localScope, value, "qmgr", "all") }},
	{"wildcardFormat", inQueue | inTopic, "0 (+ and #) or 1 (* and ?)", func(p *Properties, value string) bool {
		var format override
		valid := format.read(value, 0, 1)
		if format.value == 1 {
			p.Wildcards = sdk.CharWildcards
		}
		return valid
	}},
	{"sublevel", inTopic, "0 to 9", func(p *Properties, value string) bool { return p.subscriptionLevel.read(value, 0, sdk.MaxLevel) }},
	{"since", inTopic, "a time ago, such as 10m or 2h, or a time with its zone, such as 2027-01-02T09:00:00Z", func(p *Properties, value string) bool {
		var err error
		p.since, err = sdk.ParseSince(value, time.Now())
		return err == nil
	}},
	{"reqonly", inTopic, "yes or no", func(p *Properties, value string) bool { return choose(&p.RequestOnly, value, "yes", "no") }},
	{"psprop", inQueue | inTopic, "none or msgprop", func(p *Properties, value string) bool { return choose(&p.OmitProperties, value, "none", "msgprop") }},
	{"gather", inQueue, "yes or no", func(p *Properties, value string) bool { return choose(&p.Gather, value, "yes", "no") }},
}

func (o *override) read(text string, low, high int64) bool {
	n, err := strconv.ParseInt(text, 10, 64)
	*o = override{set: n != asApplication, value: n}
	return err == nil && n >= low && n <= high
}

func choose(flag *bool, value, on, off string) bool {
	*flag = strings.EqualFold(value, on)
	return *flag || strings.EqualFold(value, off)
}

// parseProperties reads the query of an address of one kind.
func parseProperties(query string, kind int) (p Properties, err error) {
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		is := func(known string) bool { return strings.EqualFold(name, known) }
		switch i := slices.IndexFunc(properties, func(known property) bool { return known.in&kind != 0 && is(known.name) }); {
		case pair == "" || i < 0 && slices.ContainsFunc(harmless, is):
		case i < 0:
			return Properties{}, sdk.Errorf(sdk.ReasonOptionsError,
				"the address has the unknown property %.60q; those with an effect in this kind of address are %s", name, namesIn(kind))
		case !properties[i].read(&p, value):
			return Properties{}, sdk.Errorf(sdk.ReasonOptionsError, "the address has %s=%.60q; the value must be %s", name, value, properties[i].allowed)
		}
	}
	return p, nil
}

func namesIn(kind int) string {
	var names []string
	for _, known := range properties {
		if known.in&kind != 0 {
			names = append(names, known.name)
		}
	}
	return strings.Join(names, ", ")
}

// Apply overrides what the sender has said of a message, as a destination's properties do in IBM MQ.
func (p Properties) Apply(s *sdk.Send) {
	if p.persistence.set {
		s.Message.Persistent, s.ExplicitPersistence = p.persistence.value >= persistent, p.persistence.value != asDestination
	}
	if p.priority.set {
		s.Message.Priority, s.ExplicitPriority = int(max(p.priority.value, 0)), p.priority.value != asDestination
	}
	if p.expiry.set {
		s.Message.ExpiresAt, s.Expiry = time.Time{}, time.Duration(p.expiry.value)*time.Millisecond
	}
	if p.publicationLevel.set {
		s.Level = new(int(p.publicationLevel.value))
	}
	if p.localScope {
		if s.Message.Annotations == nil {
			s.Message.Annotations = map[string][]byte{}
		}
		s.Message.Annotations[sdk.LocalScope] = []byte{1}
	}
}

// ApplyToSubscription overrides what the subscriber has said of its subscription.
func (p Properties) ApplyToSubscription(s *sdk.Subscription) {
	s.Wildcards, s.RequestOnly = p.Wildcards, p.RequestOnly
	if p.subscriptionLevel.set {
		s.Level = new(int(p.subscriptionLevel.value))
	}
	if !p.since.IsZero() {
		s.Since = p.since
	}
}

// RequestRetained makes the request of a subscriber that has just attached, if its address asks for one. It is no error that
// there is no retained publication. After any other failure the consumer has been detached.
func (p Properties) RequestRetained(ctx context.Context, session sdk.Session, consumer sdk.ConsumerID) error {
	if !p.RequestOnly {
		return nil
	}
	_, err := session.RequestRetained(ctx, consumer)
	if err == nil || errors.Is(err, sdk.ReasonNoRetained) {
		return nil
	}
	_ = session.Detach(ctx, consumer) // It fails only if the consumer has ended anyway.
	return err
}
