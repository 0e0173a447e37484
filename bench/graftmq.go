package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

const graftMQPackage = "./cmd/graftmq"

var pluginModes = []string{"process", "linked"}

// graftMQ is the broker of this checkout with its default settings, through the Go client.
type graftMQ struct{ mode string }

func (g graftMQ) String() string { return "GraftMQ (" + g.mode + ")" }

var graftMQListeners = regexp.MustCompile(`(?m)^(\S+\.listen) +127\.0\.0\.1:`)

func (g graftMQ) start(ctx context.Context, programs *programs, w workload, dir string) (*process, error) {
	executable, err := programs.build(ctx, "..", graftMQPackage)
	if err != nil {
		return nil, err
	}
	settings, err := command(dir, executable, "config").Output()
	if err != nil {
		return nil, fmt.Errorf("listing the settings: %w", err)
	}
	arguments := []string{"serve", "--data", "data", "--set", "plugins.mode=" + g.mode}
	// Every listener takes a free port, so that a broker already running here is not in the way.
	for _, listener := range graftMQListeners.FindAllSubmatch(settings, -1) {
		arguments = append(arguments, "--set", string(listener[1])+"=127.0.0.1:0")
	}
	listener := "grpc"
	if w.mqtt {
		listener = "mqtt"
	}
	ready := regexp.MustCompile(`(?m)^ready .*\b` + listener + `=\S+:(\d+)\s`)
	return startProcess(ctx, ready, command(dir, executable, arguments...))
}

func (g graftMQ) connect(ctx context.Context, _ *programs, broker *process, w workload) (trial, error) {
	if w.mqtt {
		return connectClients(ctx, mqttLibrary{}, broker.address, w)
	}
	return connectClients(ctx, g, broker.address, w)
}

func closer(c *client.Client) func() {
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = c.Close(ctx) // The run has been checked by now.
	}
}

func (graftMQ) subscribe(ctx context.Context, address string, w workload, n int, check *checker) (task, error) {
	c, err := client.Connect(ctx, client.Options{Addresses: []string{address}, RetryFor: -1})
	if err != nil {
		return task{}, err
	}
	subscription := sdk.Subscription{Topic: topic}
	if w.persistent {
		subscription.Name, subscription.Lifetime = fmt.Sprint("bench-", n), sdk.Durable
	}
	options := client.ConsumerOptions{AutoAck: !w.persistent, Prefetch: 4096}
	if w.subscribers > 1 && !w.persistent {
		options.Prefetch = 1024 // They share one heap here, which their windows would fill.
	}
	consumers := make([]*client.Consumer, max(w.selectors, 1))
	for i := range consumers {
		if w.selectors > 0 {
			subscription.Selector = fmt.Sprintf("kind = 'k%d'", i)
		}
		consumers[i], err = c.Subscribe(ctx, subscription, options)
		if err != nil {
			closer(c)()
			return task{}, err
		}
	}
	consumer := consumers[w.selectors/2]
	return task{close: closer(c), run: func(ctx context.Context) error {
		for last := false; !last; {
			delivery, err := consumer.Next(ctx)
			if err != nil {
				return err
			}
			if last, err = check.take(delivery.Body); err != nil {
				return err
			}
			delivery.Ack()
		}
		for i, other := range consumers {
			if other.Buffered() > 0 {
				return fmt.Errorf("subscription %d has a message too many", i)
			}
		}
		return consumer.Close(ctx)
	}}, nil
}

func (graftMQ) publisher(ctx context.Context, address string, w workload, feed *feed) (task, error) {
	inFlight := cmp.Or(w.inFlight, 4096)
	c, err := client.Connect(ctx, client.Options{Addresses: []string{address}, RetryFor: -1, MaxInFlight: inFlight})
	if err != nil {
		return task{}, err
	}
	// Like the bodies, each map stays unchanged while its message is in flight.
	properties := make([]map[string]any, 1)
	if w.distinct {
		properties = make([]map[string]any, inFlight+1)
	}
	for i := 0; i < len(properties) && w.selectors > 0; i++ {
		properties[i] = map[string]any{"kind": fmt.Sprint("k", w.selectors/2)}
	}
	bodies := feed.bodies(inFlight)
	return task{close: closer(c), run: func(ctx context.Context) error {
		for body := range bodies {
			message := sdk.Message{Topic: topic, Body: body, Properties: properties[0], Persistent: w.persistent}
			if w.distinct {
				message.Properties = properties[feed.made%uint64(len(properties))]
				message.Properties["n"] = int64(feed.made)
			}
			if err := c.SendAsync(ctx, sdk.Send{Message: message}, nil); err != nil {
				return err
			}
		}
		return c.Flush(ctx)
	}}, nil
}
