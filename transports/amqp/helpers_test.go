package amqp_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// A rig is a broker with the queue Q, and a test's ways to reach it through Azure's client.
type rig struct {
	*brokertest.Broker
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, options brokertest.Options) *rig {
	t.Helper()
	t.Parallel()
	options.Listeners, options.MQSC = []string{"amqp"}, "DEFINE QLOCAL(Q) MAXDEPTH(100000)\n"+options.MQSC
	r := &rig{Broker: brokertest.Start(t, options), t: t}
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	t.Cleanup(cancel)
	r.ctx = ctx
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("\n got %#v\nwant %#v", got, want)
	}
}

func (r *rig) dial(options *amqp.ConnOptions) *amqp.Conn {
	r.t.Helper()
	conn, err := amqp.Dial(r.ctx, "amqp://"+r.Address("amqp"), options)
	r.check(err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) begin(conn *amqp.Conn) *amqp.Session {
	r.t.Helper()
	s, err := conn.NewSession(r.ctx, nil)
	r.check(err)
	return s
}

func (r *rig) session() *amqp.Session {
	r.t.Helper()
	return r.begin(r.dial(nil))
}

func (r *rig) sender(s *amqp.Session, address string, options *amqp.SenderOptions) *amqp.Sender {
	r.t.Helper()
	sender, err := s.NewSender(r.ctx, address, options)
	r.check(err)
	return sender
}

func (r *rig) receiver(s *amqp.Session, address string, options *amqp.ReceiverOptions) *amqp.Receiver {
	r.t.Helper()
	receiver, err := s.NewReceiver(r.ctx, address, options)
	r.check(err)
	return receiver
}

func durable(body string) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{[]byte(body)}}
}

func (r *rig) send(s *amqp.Session, address string, bodies ...string) {
	r.t.Helper()
	sender := r.sender(s, address, nil)
	for _, body := range bodies {
		r.check(sender.Send(r.ctx, durable(body), nil))
	}
	r.check(sender.Close(r.ctx))
}

// next leaves the message unsettled.
func (r *rig) next(receiver *amqp.Receiver, body string) *amqp.Message {
	r.t.Helper()
	m, err := receiver.Receive(r.ctx, nil)
	r.check(err)
	r.equal(string(m.GetData()), body)
	return m
}

func (r *rig) take(receiver *amqp.Receiver, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.check(receiver.AcceptMessage(r.ctx, r.next(receiver, body)))
	}
}

func (r *rig) refused(err error, condition amqp.ErrCond, reason sdk.Reason) {
	r.t.Helper()
	told, ok := errors.AsType[*amqp.Error](err)
	if !ok || told.Condition != condition || !strings.HasPrefix(told.Description, reason.Error()) || told.Info["reason-code"] != int32(reason) {
		r.t.Fatalf("got %v, want %s with %v", err, condition, reason)
	}
}

func (r *rig) depth(queue string) string {
	r.t.Helper()
	return r.MQSC(fmt.Sprintf("DISPLAY QLOCAL('%s') CURDEPTH", queue))[0]["CURDEPTH"]
}

func (r *rig) awaitDepth(queue string, want int) {
	r.t.Helper()
	brokertest.Eventually(r.t, fmt.Sprint(queue, " has depth ", want), func() bool { return r.depth(queue) == fmt.Sprint(want) })
}

func (r *rig) exists(display string) bool {
	r.t.Helper()
	reply := r.TryMQSC(display)[0]
	return reply.OK && len(reply.Objects) > 0
}
