package delivery_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestSendersRetryThroughACrashWithoutDuplicates(t *testing.T) {
	t.Parallel()
	const senders, each = 16, 20
	b := start(t, "QM1", "DEFINE QLOCAL(Q) DEFPSIST(YES)")
	address := b.Address("http")
	post := func(id string) (answer, error) {
		return b.request(address, http.MethodPost, "queue/Q/message", id, "ibm-mq-usr", `_AMQ_DUPL_ID;"`+id+`";string`)
	}
	var sending errgroup.Group
	var accepted atomic.Int32
	for sender := range senders {
		sending.Go(func() error {
			for i := 0; i < each && b.ctx.Err() == nil; {
				if got, _ := post(fmt.Sprint(sender, ".", i)); got.status == http.StatusCreated {
					accepted.Add(1)
					i++
				} else {
					time.Sleep(10 * time.Millisecond)
				}
			}
			return b.ctx.Err()
		})
	}
	brokertest.Eventually(t, "some are accepted", func() bool { return accepted.Load() >= senders })
	b.crash()
	must(t, sending.Wait())

	b.crash()
	for sender := range senders {
		got, err := post(fmt.Sprint(sender, ".0"))
		must(t, err)
		equal(t, "a resend", []any{got.status, got.header.Get("graftmq-duplicate")}, []any{http.StatusCreated, "true"})
	}
	equal(t, "DUPLICATES", b.show("QMSTATUS", "DUPLICATES"), strconv.Itoa(senders))
	contains(t, b.run(0, "explain", "--queue", "Q", "--prop", "_AMQ_DUPL_ID=0.0"), "acknowledged as a duplicate")
	b.expectEachOnce(b.consume(b.Client(), "Q"), senders*each, bodyOf)
}

func TestEveryKindOfAMQPMessageIDIsChecked(t *testing.T) {
	t.Parallel()
	b := start(t, "QM1", "DEFINE TOPIC(PAY) TOPICSTR('pay') DUPCHECK(MSGID)")
	subscriber := b.subscribe(b.Client(), sdk.Subscription{Topic: "pay"})
	sender, err := b.amqpSession().NewSender(b.ctx, "topic://pay", nil)
	must(t, err)
	for _, round := range []string{"first", "again"} {
		for _, id := range []any{"text", uint64(7), amqp.UUID{1}, []byte{0xff}, nil} {
			must(t, sender.Send(b.ctx, &amqp.Message{Properties: &amqp.MessageProperties{MessageID: id}, Value: round}, nil))
		}
	}
	b.expect(subscriber, "first", "first", "first", "first", "first", "again")
	b.expectNoMore(subscriber)
}
