// Package jmsaddress reads the URIs that IBM MQ's JMS applications name destinations by:
//
//	queue://[BROKER]/QUEUE[?name=value&...]
//	queue://QUEUE[?name=value&...]
//	topic://TOPIC[?name=value&...]
package jmsaddress

import (
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

const (
	queuePrefix = "queue://"
	topicPrefix = "topic://"
)

// An Address is a queue or else a topic, with the properties of its URI.
type Address struct {
	// Queue is QUEUE@BROKER if the URI names another broker.
	Queue string
	Topic string
	Properties
}

// IsURI reports whether an address is one for [Parse].
func IsURI(address string) bool {
	return strings.HasPrefix(address, queuePrefix) || strings.HasPrefix(address, topicPrefix)
}

// Parse reads a URI that a client of the broker localBroker gave. Its errors have a reason code.
func Parse(uri, localBroker string) (a Address, err error) {
	name, query := cutQuery(uri)
	kind := inQueue
	if topic, isTopic := strings.CutPrefix(name, topicPrefix); isTopic {
		a.Topic, kind = topic, inTopic
	} else if path, isQueue := strings.CutPrefix(name, queuePrefix); isQueue {
		a.Queue = queueAddress(path, localBroker)
	}
	if a.Queue == "" && a.Topic == "" {
		return Address{}, sdk.Errorf(sdk.ReasonUnknownObject, "the address %.200q names no queue or topic; write queue:///QUEUE or topic://TOPIC", uri)
	}
	if a.Properties, err = parseProperties(query, kind); err != nil {
		return Address{}, err
	}
	return a, nil
}

// cutQuery leaves in the name a "?" that no property follows, since a topic string may have one.
func cutQuery(uri string) (name, query string) {
	if at := strings.LastIndexByte(uri, '?'); at >= 0 && strings.Contains(uri[at:], "=") {
		return uri[:at], uri[at+1:]
	}
	return uri, ""
}

func queueAddress(path, localBroker string) string {
	broker, queue, placed := strings.Cut(path, "/")
	if !placed {
		return path
	}
	if broker == localBroker {
		return queue
	}
	return sdk.Address{Queue: queue, Broker: broker}.QueueAddress()
}

// TopicIn returns the topic string in a topic's URI. It returns any other address as it is.
func TopicIn(address string) string {
	if rest, isTopic := strings.CutPrefix(address, topicPrefix); isTopic {
		address, _ = cutQuery(rest)
	}
	return address
}

// TopicURI returns a URI that [Parse] reads as that topic string, whatever is in it.
func TopicURI(topic string) string {
	if _, query := cutQuery(topic); query != "" {
		// A property that changes nothing keeps the topic's own "?" from being the last.
		return topicPrefix + topic + "?priority=-2"
	}
	return topicPrefix + topic
}
