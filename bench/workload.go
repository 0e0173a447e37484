package main

import (
	"context"
	"fmt"
)

// A workload is one publisher and its subscribers on one topic, each with a connection of its own.
type workload struct {
	name        string
	subscribers int
	// persistent messages go to durable subscribers, which acknowledge them.
	persistent bool
	// inFlight bounds the persistent messages that the broker has not yet answered.
	inFlight int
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
}

// A system is a broker with its own client.
type system interface {
	fmt.Stringer
	// start runs the broker with its files in dir, and returns once it accepts clients.
	start(ctx context.Context, programs *programs, dir string) (*process, error)
	// subscribe returns once subscriber number n is in force. The task gives each body to check until the last,
	// and returns once its acknowledgements are confirmed.
	subscribe(ctx context.Context, address string, w workload, n int, check *checker) (task, error)
	// publisher connects. The task publishes each body of the feed, and returns once the broker has them all.
	publisher(ctx context.Context, address string, w workload, feed *feed) (task, error)
}

// A task is a connected client: run is timed, and close is not.
type task struct {
	run   func(ctx context.Context) error
	close func()
}
