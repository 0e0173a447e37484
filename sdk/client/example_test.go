package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func Example() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{Addresses: []string{brokerAddress}})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close(ctx)

	prices, err := c.Subscribe(ctx, sdk.Subscription{Topic: "Price/#", Selector: "crates > 2"}, client.ConsumerOptions{Limit: 2})
	if err != nil {
		log.Panic(err)
	}
	for crates, fruit := range []string{"Figs", "Limes", "Plums", "Apples", "Pears"} {
		err := c.Publish(ctx, sdk.Message{Topic: "Price/" + fruit, Properties: map[string]any{"crates": int64(crates)}})
		if err != nil {
			log.Panic(err)
		}
	}
	for delivery, err := range prices.All(ctx) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(delivery.Topic)
		delivery.Ack()
	}
	// Output:
	// Price/Apples
	// Price/Pears
}

// Messages that are sent without waiting share batches, and the syncs that put them on disk.
func ExampleClient_SendAsync() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{Addresses: []string{brokerAddress}})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close(ctx)

	accepted := 0
	for i := range 1000 {
		reading := sdk.Message{Topic: "Meter/7", Body: fmt.Append(nil, i), Persistent: true}
		err := c.SendAsync(ctx, sdk.Send{Message: reading}, func(result sdk.Result) {
			if result.Err == nil {
				accepted++
			}
		})
		if err != nil {
			log.Panic(err)
		}
	}
	if err := c.Flush(ctx); err != nil {
		log.Panic(err)
	}
	fmt.Println(accepted, "accepted")
	// Output: 1000 accepted
}

// A service takes a request and sends its reply as one.
func ExampleTransaction() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{Addresses: []string{brokerAddress}})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close(ctx)
	requests, err := c.Subscribe(ctx, sdk.Subscription{Topic: "Quote"}, client.ConsumerOptions{})
	if err != nil {
		log.Panic(err)
	}
	replyQueue, err := c.TemporaryQueue(ctx)
	if err != nil {
		log.Panic(err)
	}
	if err := c.Publish(ctx, sdk.Message{Topic: "Quote", Body: []byte("apples"), ReplyTo: sdk.Address{Queue: replyQueue}}); err != nil {
		log.Panic(err)
	}

	request, err := requests.Next(ctx)
	if err != nil {
		log.Panic(err)
	}
	tx := c.Begin()
	defer tx.Rollback()
	tx.Ack(request)
	if err := tx.Put(request.ReplyTo.Queue, sdk.Message{Body: fmt.Appendf(nil, "%s cost 0.40", request.Body)}); err != nil {
		log.Panic(err)
	}
	if _, err := tx.Commit(ctx); err != nil {
		log.Panic(err)
	}

	replies, err := c.Consume(ctx, sdk.Source{Queue: replyQueue}, client.ConsumerOptions{AutoAck: true})
	if err != nil {
		log.Panic(err)
	}
	for {
		reply, err := replies.TryNext(ctx)
		if errors.Is(err, sdk.ReasonNoMessage) {
			break
		} else if err != nil {
			log.Panic(err)
		}
		fmt.Println(string(reply.Body))
	}
	// Output: apples cost 0.40
}
