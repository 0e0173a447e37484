package delivery_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// A ledger checks that each group's messages are dealt with in order, and by one consumer.
type ledger struct {
	mu     sync.Mutex
	next   map[string]int
	owners map[string]int
	total  int
	faults []string
}

func (l *ledger) note(consumer int, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	group, sequence, _ := strings.Cut(string(body), " ")
	if owner, owned := l.owners[group]; owned && owner != consumer || sequence != strconv.Itoa(l.next[group]) {
		l.faults = append(l.faults, fmt.Sprintf("consumer %d got %q, where consumer %d was due number %d", consumer, body, owner, l.next[group]))
	}
	l.owners[group] = consumer
	l.next[group]++
	l.total++
}

func (l *ledger) await(t *testing.T, total int) {
	t.Helper()
	brokertest.Eventually(t, "the messages have been consumed", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		equal(t, "faults", l.faults, []string(nil))
		return l.total == total
	})
}

func TestGroupsRunInParallelBesideAStalledConsumerAndAfterACrash(t *testing.T) {
	t.Parallel()
	const consumers, groups, each, stalled = 20, 100, 20, 2000
	b := start(t, "QM1", "DEFINE QLOCAL(Q) DEFPSIST(YES) MAXDEPTH(100000)")
	sender := b.Client()
	send := func(group string, sequence int) {
		m := sdk.Message{Body: fmt.Append(nil, group, " ", sequence), Properties: map[string]any{sdk.GroupProperty: group}}
		must(t, sender.SendAsync(b.ctx, sdk.Send{Queue: "Q", Message: m}, nil))
	}
	for i := range stalled {
		send("stalled", i)
	}
	must(t, sender.Flush(b.ctx))
	slow, err := b.amqpSession().NewReceiver(b.ctx, "Q", &amqp.ReceiverOptions{Credit: 1})
	must(t, err)
	_, err = slow.Receive(b.ctx, nil)
	must(t, err)

	l := &ledger{next: map[string]int{}, owners: map[string]int{}}
	var consuming sync.WaitGroup
	ctx, stop := context.WithCancel(b.ctx)
	defer consuming.Wait()
	defer stop()
	for i := range consumers / 2 {
		native, err := b.Client().Consume(b.ctx, sdk.Source{Queue: "Q"}, client.ConsumerOptions{Prefetch: 10})
		must(t, err)
		consuming.Go(func() {
			for d, err := range native.All(ctx) {
				if err == nil {
					l.note(i, d.Body)
					d.Ack()
				}
			}
		})
		receiver, err := b.amqpSession().NewReceiver(b.ctx, "Q", &amqp.ReceiverOptions{Credit: 10})
		must(t, err)
		consuming.Go(func() {
			for m, err := receiver.Receive(ctx, nil); err == nil; m, err = receiver.Receive(ctx, nil) {
				l.note(consumers-i, m.GetData())
				_ = receiver.AcceptMessage(ctx, m) // The depth of the queue shows a failure.
			}
		})
	}
	for sequence := range each {
		for group := range groups {
			send(fmt.Sprint("g", group), sequence)
		}
	}
	l.await(t, groups*each)
	b.await("QSTATUS(Q)", "CURDEPTH", stalled)
	equal(t, "groups", b.show("QSTATUS(Q)", "GROUPS"), strconv.Itoa(groups+1))
	if busy := slices.Compact(slices.Sorted(maps.Values(l.owners))); len(busy) < 2 {
		t.Errorf("only the consumers %v had a group", busy)
	}
	contains(t, b.run(0, "explain", "--queue", "Q", "--prop", "JMSXGroupID=g1"), `in group "g1"`)

	// The Go clients come back by themselves, and one of them gets the whole of the group that was stalled.
	b.crash()
	l.await(t, groups*each+stalled)
}

func TestAPoisonMessageIsNamedAndCanBeMovedAway(t *testing.T) {
	t.Parallel()
	b := start(t, "QM1", "DEFINE QLOCAL(Q) DEFPSIST(YES) BODELAY(1)\nDEFINE QLOCAL(PARKED)")
	events := b.subscribe(b.Client(), sdk.Subscription{Topic: "$SYS/MQ/EVENT/blocked"})
	b.run(0, "put", "Q", "poison", "--msg-id", "order-13")
	b.run(0, "put", "Q", "next")
	fail := func(times int) {
		receiver, err := b.amqpSession().NewReceiver(b.ctx, "Q", &amqp.ReceiverOptions{Credit: -1})
		must(t, err)
		for range times {
			must(t, receiver.IssueCredit(1))
			m, err := receiver.Receive(b.ctx, nil)
			must(t, err)
			equal(t, "the head of the queue", string(m.GetData()), "poison")
			must(t, receiver.ModifyMessage(b.ctx, m, &amqp.ModifyMessageOptions{DeliveryFailed: true}))
		}
		must(t, receiver.Close(b.ctx))
	}
	fail(4)
	b.MQSC("ALTER QLOCAL(Q) BODELAY(3600000)")
	fail(1)
	take := func() answer {
		got, err := b.request(b.Address("http"), http.MethodDelete, "queue/Q/message", "")
		must(t, err)
		return got
	}
	equal(t, "a taker that does not wait", take().status, http.StatusNoContent)
	contains(t, bodyOf(b.take(events)), `"queue":"Q"`, `"message_id":"order-13"`)
	contains(t, b.run(3, "doctor"), "Message order-13 has failed 5 times, and is blocking queue Q", "[blocking-message]")
	contains(t, b.run(0, "explain", "--queue", "Q"), "It would wait", "order-13")
	equal(t, "BLKMSGID", b.show("QSTATUS(Q)", "BLKMSGID"), "order-13")

	// The count outlasts a crash, so one more failure has it wait again.
	b.crash()
	fail(1)
	equal(t, "a taker after the crash", take().status, http.StatusNoContent)
	b.run(0, "move", "Q", "PARKED", "--count", "1")
	equal(t, "a taker after the move", take().body, "next")
	contains(t, b.run(0, "get", "PARKED", "--json"), `"body":"poison"`, `"backout_count":6`)

	b.run(0, "put", "Q", "poison", "--msg-id", "order-14")
	fail(2)
	contains(t, b.run(0, "get", "Q", "--msg-id", "order-14"), "poison")
}
