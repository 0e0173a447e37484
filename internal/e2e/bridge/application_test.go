package bridge_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"
)

// An application is an AMQP client of a broker.
type application struct {
	t       testing.TB
	ctx     context.Context
	session *amqp.Session
}

// dial logs in as guest, which a broker with no users takes for no login.
func dial(t testing.TB, address string) application {
	t.Helper()
	ctx := patient(t)
	conn, err := amqp.Dial(ctx, "amqp://"+address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("guest", "guest")})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	return application{t, ctx, session}
}

// A node is an address, and whether it is a "queue" or a "topic".
type node struct{ kind, address string }

// durable are messages with ids, as a JMS application sends them.
func durable(bodies ...string) (messages []*amqp.Message) {
	for _, body := range bodies {
		messages = append(messages, &amqp.Message{
			Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Properties: &amqp.MessageProperties{MessageID: rand.Text()},
			Data: [][]byte{[]byte(body)},
		})
	}
	return messages
}

func (a application) send(to node, messages ...*amqp.Message) {
	a.t.Helper()
	sender, err := a.session.NewSender(a.ctx, to.address, &amqp.SenderOptions{TargetCapabilities: []string{to.kind}})
	must(a.t, err)
	var receipts []amqp.SendReceipt
	for _, m := range messages {
		if m.Properties != nil && m.Properties.To == nil {
			m.Properties.To = &to.address
		}
		receipt, err := sender.SendWithReceipt(a.ctx, m, nil)
		must(a.t, err)
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		state, err := receipt.Wait(a.ctx)
		if _, accepted := state.(*amqp.StateAccepted); !accepted {
			a.t.Fatalf("a message to %s was answered with %+v, %v", to.address, state, err)
		}
	}
	must(a.t, sender.Close(a.ctx))
}

type receiver struct {
	application
	link *amqp.Receiver
}

func (a application) receiver(from node) receiver {
	a.t.Helper()
	link, err := a.session.NewReceiver(a.ctx, from.address, &amqp.ReceiverOptions{SourceCapabilities: []string{from.kind}, Credit: 200})
	must(a.t, err)
	return receiver{a, link}
}

func (r receiver) next() *amqp.Message {
	r.t.Helper()
	m, err := r.link.Receive(r.ctx, nil)
	must(r.t, err)
	must(r.t, r.link.AcceptMessage(r.ctx, m))
	return m
}

func bodyOf(m *amqp.Message) string {
	if m.Value != nil {
		return fmt.Sprint(m.Value)
	}
	return string(m.GetData())
}

func (r receiver) expect(want ...string) (messages []*amqp.Message) {
	r.t.Helper()
	var got []string
	for range want {
		m := r.next()
		got, messages = append(got, bodyOf(m)), append(messages, m)
	}
	same(r.t, r.link.Address(), got, want)
	return messages
}
