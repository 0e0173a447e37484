//go:build unix

package e2e_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/Azure/go-amqp"
	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// publishers has a client for each protocol. Each publishes one body on load/PROTOCOL, and waits for the answer.
func publishers(ctx context.Context, t *testing.T, b *brokertest.Broker) map[string]func([]byte) error {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	await := func(token paho.Token) error {
		if !token.WaitTimeout(brokertest.Timeout) {
			return errors.New("no answer")
		}
		return token.Error()
	}
	mqtt := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + b.Address("mqtt")).SetAutoReconnect(false))
	check(await(mqtt.Connect()))
	conn, err := amqp.Dial(ctx, "amqp://"+b.Address("amqp"), nil)
	check(err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(ctx, nil)
	check(err)
	sender, err := session.NewSender(ctx, "topic://load/amqp", nil)
	check(err)
	stomp, err := net.Dial("tcp", b.Address("stomp"))
	check(err)
	t.Cleanup(func() { stomp.Close() })
	frames := bufio.NewReader(stomp)
	exchange := func(frame, want string) error {
		_, _ = io.WriteString(stomp, frame+"\x00") // A failure shows in the answer.
		if answer, err := frames.ReadString(0); !strings.HasPrefix(strings.TrimSpace(answer), want) {
			return errors.Join(errors.New(answer), err)
		}
		return nil
	}
	check(exchange("CONNECT\naccept-version:1.2\nhost:h\n\n", "CONNECTED"))
	url := "http://" + b.Address("http") + "/ibmmq/rest/v3/messaging/qmgr/QM1/topic/load/http/message"

	return map[string]func([]byte) error{
		"load/mqtt": func(body []byte) error { return await(mqtt.Publish("load/mqtt", 1, false, body)) },
		"load/amqp": func(body []byte) error {
			return sender.Send(ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Data: [][]byte{body}}, nil)
		},
		"load/stomp": func(body []byte) error {
			return exchange("SEND\ndestination:/topic/load/stomp\npersistent:true\nreceipt:r\n\n"+string(body), "RECEIPT")
		},
		"load/http": func(body []byte) error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
			request.Header.Set("ibm-mq-rest-csrf-token", "x")
			request.Header.Set("ibm-mq-md-persistence", "persistent")
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusCreated {
				return errors.New(response.Status)
			}
			return nil
		},
	}
}

// After a crash, a publisher cannot know the fate of what was unanswered. After SIGTERM it can: what is stored is
// exactly what was acknowledged.
func TestSIGTERMUnderLoadFinishesWhatIsInFlight(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Binary: true, Mode: brokertest.Process, Listeners: []string{"mqtt", "amqp", "stomp", "http"}, MQSC: `
		DEFINE SUB(ALL) TOPICSTR('load/#') SELECTOR('JMSDeliveryMode = ''PERSISTENT''')
		DEFINE QLOCAL(HELD)`})
	ctx, cancel := context.WithTimeout(t.Context(), 2*brokertest.Timeout)
	defer cancel()
	b.CLI("", "put", "HELD", "in hand", "--persistent")
	holder, err := b.ClientWith(client.Options{RetryFor: -1}).Consume(ctx, sdk.Source{Queue: "HELD"}, client.ConsumerOptions{})
	if err == nil {
		_, err = holder.Next(ctx)
	}
	if err != nil {
		t.Fatal(err)
	}

	var publishing sync.WaitGroup
	acknowledged := map[string]*atomic.Int64{}
	for topic, publish := range publishers(ctx, t, b) {
		count := new(atomic.Int64)
		acknowledged[topic] = count
		publishing.Go(func() {
			for publish(body(int(count.Load())+1)) == nil {
				count.Add(1)
			}
		})
	}
	native := startPublisher(t, b.ClientWith(client.Options{MaxInFlight: 32, RetryFor: -1}), "load/native")
	acknowledged[native.topic] = &native.accepted
	for topic, count := range acknowledged {
		brokertest.Eventually(t, topic+" is busy", func() bool { return count.Load() >= 10 })
	}

	children := map[string]int{}
	for name, plugin := range b.Plugins() {
		if plugin.PID != 0 {
			children[name] = plugin.PID
		}
	}
	signal(t, b.PID(), syscall.SIGTERM)
	if status := b.Wait(); status != 0 || len(children) < 6 {
		t.Errorf("exit status %d, with the children %v", status, children)
	}
	for name, pid := range children {
		if alive(pid) {
			t.Errorf("%s has outlived the broker", name)
		}
	}
	publishing.Wait()
	<-native.done

	b.Options.Mode = brokertest.Linked
	b.Start()
	b.CLI("", "pub", lastTopic, "", "--persistent")
	stored, err := collect(ctx, b.Client(), "ALL")
	if err != nil {
		t.Fatal(err)
	}
	for topic, count := range acknowledged {
		if got := stored[topic]; len(got) != int(count.Load()) || got[len(got)-1] != string(body(len(got))) {
			t.Errorf("%s: %d messages were acknowledged, and %d stored", topic, count.Load(), len(got))
		}
	}
	if got := b.CLI("", "get", "HELD", "--json"); !strings.Contains(got.Stdout, `"backout_count":0`) {
		t.Error("the message that a consumer held should be back unchanged:", got)
	}
}
