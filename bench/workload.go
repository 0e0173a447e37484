package main

import (
	"context"
	"fmt"
	"time"
)

const topic = "bench"

// A workload is one publisher and its subscribers on one topic, each with a connection of its own.
type workload struct {
	name        string
	subscribers int
	// persistent messages go to durable subscribers, which acknowledge them.
	persistent bool
	// inFlight bounds the persistent messages that the broker has not yet answered.
	inFlight int
	// selectors is how many subscriptions the subscriber has, each with a selector kind = 'kN'. Every message is
	// of the kind in the middle, and the other subscriptions must get nothing.
	selectors int
	// distinct has each of those messages carry its number as a second property. GraftMQ decodes a set of
	// properties only once while it keeps coming, which an order's id, say, would prevent.
	distinct bool
	// mqtt has the clients speak MQTT 3.1.1 with QoS 0, instead of the broker's own protocol.
	mqtt bool
	// countDeliveries reports deliveries a second instead of publications.
	countDeliveries bool
	peer            system
}

var workloads = []workload{
	{name: "durable-1", subscribers: 1, persistent: true, inFlight: 64, peer: jetStream{syncAlways: true}},
	{name: "durable-10", subscribers: 10, persistent: true, inFlight: 64, peer: jetStream{}},
	{name: "durable-sync", subscribers: 1, persistent: true, inFlight: 1, peer: jetStream{syncAlways: true}},
	{name: "fanout-1", subscribers: 1, peer: coreNATS{}},
	{name: "fanout-100", subscribers: 100, countDeliveries: true, peer: coreNATS{}},
	{name: "selectors-1000", subscribers: 1, selectors: 1000, peer: activeMQ{}},
	{name: "mqtt-qos0", subscribers: 100, mqtt: true, countDeliveries: true, peer: mosquitto{}},
}

// A system is a broker with its clients.
type system interface {
	fmt.Stringer
	// start runs the broker with its files in dir, and returns once it accepts w's clients.
	start(ctx context.Context, programs *programs, w workload, dir string) (*process, error)
	// connect returns once every subscription is in force and the publisher is ready.
	connect(ctx context.Context, programs *programs, broker *process, w workload) (trial, error)
}

// A trial is a workload's clients, connected and waiting.
type trial interface {
	// run publishes for a time, and fails unless every subscriber then gets each message once and in order.
	run(ctx context.Context, duration time.Duration) (tally, error)
	close()
}

// A tally is what a trial's clients saw.
type tally struct {
	published uint64
	// latencies are the times from publishing to receiving, for a sample of the deliveries.
	latencies []time.Duration
}
