// Command mqtt publishes two prices with Eclipse Paho, and subscribes to those that a selector picks.
//
//	go run ./examples/clients/mqtt 127.0.0.1:1883
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: mqtt HOST:PORT")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()

	received := make(chan *paho.Publish, 2)
	client := paho.NewClient(paho.ClientConfig{Conn: conn})
	client.AddOnPublishReceived(func(r paho.PublishReceived) (bool, error) {
		received <- r.Packet
		return true, nil
	})
	if _, err := client.Connect(ctx, &paho.Connect{CleanStart: true, KeepAlive: 30}); err != nil {
		return err
	}
	_, err = client.Subscribe(ctx, &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{{Topic: "prices/#", QoS: 1}},
		Properties:    &paho.SubscribeProperties{User: paho.UserProperties{{Key: "selector", Value: "kg > 5"}}},
	})
	if err != nil {
		return err
	}

	for _, price := range []struct{ fruit, pence, kg string }{{"pears", "55", "2"}, {"apples", "40", "12"}} {
		_, err := client.Publish(ctx, &paho.Publish{
			Topic: "prices/" + price.fruit, Payload: []byte(price.pence), QoS: 1,
			// Without ":int" the weight would be a string, which no number is greater than.
			Properties: &paho.PublishProperties{User: paho.UserProperties{{Key: "kg:int", Value: price.kg}}},
		})
		if err != nil {
			return err
		}
	}
	select {
	case p := <-received:
		fmt.Printf("%s: %s\n", p.Topic, p.Payload)
		return client.Disconnect(&paho.Disconnect{})
	case <-ctx.Done():
		return ctx.Err()
	}
}
