package bridge

import (
	"net/url"
	"strings"

	"github.com/graftmq/graftmq/transports/amqp/mapping"
	"github.com/graftmq/graftmq/transports/internal/jmsaddress"
)

// A product is a make of broker. AMQP leaves addresses to each of them, and this file has all that differs.
type product string

const (
	artemis  product = "artemis"
	graftMQ  product = "graftmq"
	ibmMQ    product = "ibmmq"
	rabbitMQ product = "rabbitmq"
)

var products = []product{artemis, graftMQ, ibmMQ, rabbitMQ}

// How RabbitMQ's addresses start.
const queuesPath, exchangesPath = "/queues/", "/exchanges/"

// hasDottedTopics reports whether the levels of its topics are parted by ".", with "*" for any one.
func (p product) hasDottedTopics() bool { return p == artemis || p == rabbitMQ }

// hasRelay reports whether one link can send to any address. Otherwise each topic takes a link.
func (p product) hasRelay() bool { return p != ibmMQ }

// Swapping the two, and not only replacing one, lets every topic come back as it went.
var swapSeparators = strings.NewReplacer("/", ".", ".", "/")

// respell turns a topic from the local notation into the product's, or back.
func (p product) respell(name string) string {
	if p.hasDottedTopics() {
		return swapSeparators.Replace(name)
	}
	return name
}

// readPattern takes a pattern as the product's own manual writes it.
func (p product) readPattern(pattern string) destination {
	return topic(p.replaceLevels(p.respell(pattern), "*", "+"))
}

// name undoes readPattern, and also takes a queue.
func (p product) name(d destination) string {
	if !d.Topic {
		return d.Name
	}
	return p.respell(p.replaceLevels(d.Name, "+", "*"))
}

func (p product) replaceLevels(pattern, from, to string) string {
	levels := strings.Split(pattern, "/")
	for i, level := range levels {
		if level == from && p.hasDottedTopics() {
			levels[i] = to
		}
	}
	return strings.Join(levels, "/")
}

// address is what the peer calls a destination in a link or a message.
func (p *peer) address(d destination) mapping.Address {
	switch d.Name = p.product.name(d); {
	case p.product == rabbitMQ && d.Topic:
		d.Name = exchangesPath + escape(p.exchange) + "/" + escape(d.Name)
	case p.product == rabbitMQ:
		d.Name = queuesPath + escape(d.Name)
	case p.product == graftMQ && d.Topic && strings.Contains(d.Name, "://"):
		d.Name = jmsaddress.TopicURI(d.Name) // A publisher must not reach a queue by naming its topic queue://.
	}
	return d
}

// escape leaves only the characters that RFC 3986 calls unreserved.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// locate undoes address, and reads the other forms that applications write.
func (p *peer) locate(a mapping.Address) destination {
	unescaped := func(prefix string) (string, bool) {
		escaped, found := strings.CutPrefix(a.Name, prefix)
		name, err := url.PathUnescape(escaped)
		return name, found && err == nil && p.product == rabbitMQ
	}
	if name, ok := unescaped(queuesPath); ok {
		a = queue(name)
	} else if key, ok := unescaped(exchangesPath + escape(p.exchange) + "/"); ok {
		a = topic(key)
	} else if jmsaddress.IsURI(a.Name) {
		if uri, err := jmsaddress.Parse(a.Name, ""); err == nil {
			a = destination{Name: uri.Queue + uri.Topic, Topic: uri.Topic != ""}
		}
	}
	if a.Topic {
		a.Name = p.product.respell(a.Name)
	}
	return a
}

// topicOf is the topic that a message says it was published on. It has no Name if the message does not say.
func (p *peer) topicOf(m mapping.Message) destination {
	switch {
	case p.product == graftMQ:
		return p.locate(topic(m.Annotation("x-opt-topic")))
	case p.product != rabbitMQ:
		return p.locate(topic(m.To()))
	case m.Annotation("x-exchange") == p.exchange:
		return topic(p.product.respell(m.Annotation("x-routing-key")))
	}
	return topic("")
}

// envelope addresses a message to the peer.
func (p *peer) envelope(to, replyTo destination) mapping.Envelope {
	e := mapping.Envelope{To: p.address(to), Plain: p.product == ibmMQ, Drops: p.product.drops}
	if replyTo.Name != "" {
		e.ReplyTo = p.address(replyTo)
	}
	return e
}

// drops names the annotations that the product refuses, or by which a sender could steer a message off its route.
func (p product) drops(annotation string) bool {
	switch p {
	case rabbitMQ:
		return !strings.HasPrefix(annotation, "x-") || annotation == "x-cc" || annotation == "x-exchange" || annotation == "x-routing-key"
	case artemis:
		return annotation == "x-opt-routing-type"
	}
	return false
}

// linkName is the same at each attach, since it also names a durable subscription. IBM MQ reads the address from it.
func (p product) linkName(route string, a mapping.Address) string {
	if p == ibmMQ {
		return a.Name
	}
	return route
}
