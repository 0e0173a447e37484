package network_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// invoice moves orders to INVOICES, each in a transaction, until ctx ends.
func invoice(ctx context.Context, c *client.Client, orders *client.Consumer, committed *atomic.Int64) error {
	for {
		order, err := orders.Next(ctx)
		if err != nil {
			return err
		}
		tx := c.Begin()
		tx.Ack(order)
		if err := tx.Put("INVOICES", sdk.Message{Body: order.Body, Persistent: true}); err != nil {
			return err
		}
		if _, err := tx.Commit(ctx); err == nil {
			committed.Add(1)
		} else if !errors.Is(err, sdk.ReasonBackedOut) {
			return err
		}
	}
}

func (b *testBroker) awaitNothingInDoubt() {
	b.t.Helper()
	brokertest.Eventually(b.t, b.name+" has nothing in doubt", func() bool { return b.Display("DISPLAY INDOUBT(*)") == nil })
}

func TestTransactionsOnAMemberWithNoPointSurviveKillsAndCuts(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	s.front.MQSC("DEFINE QLOCAL(INVOICES) MAXDEPTH(999999999)")
	c := s.front.Client()
	orders, err := c.Consume(t.Context(), sdk.Source{Queue: "ORDERS", Gather: true}, client.ConsumerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var committed atomic.Int64
	ended := make(chan error, 1)
	go func() { ended <- invoice(ctx, c, orders, &committed) }()
	awaitCommits := func(count int) {
		t.Helper()
		brokertest.Eventually(t, fmt.Sprint(count, " transactions have committed"), func() bool {
			if len(ended) > 0 {
				t.Fatalf("the consumer has ended: %v", <-ended)
			}
			return committed.Load() >= int64(count)
		})
	}

	random := rand.New(rand.NewPCG(*seed, 0))
	kinds := []func(){
		func() { s.east.Kill(); s.east.Start() },
		func() { s.front.Kill(); s.front.Start() },
		func() { s.toEast.cut(); s.toEast.mend() },
		func() { s.front.Kill(); s.east.Kill(); s.front.Start(); s.east.Start() },
		func() { s.front.Stop(); s.front.Start() },
	}
	const perPoint = 30
	var sent []string
	for i := range *faults {
		before := len(sent)
		for _, point := range []*testBroker{s.east, s.west} {
			for range perPoint {
				sent = append(sent, fmt.Sprintf("%06d", len(sent)))
			}
			point.wantLines(t, 0, "", "put ORDERS "+strings.Join(sent[len(sent)-perPoint:], " "))
		}
		awaitCommits(before + perPoint + random.IntN(perPoint/2))
		kinds[i%len(kinds)]()
	}
	awaitCommits(len(sent))
	for _, point := range []*testBroker{s.east, s.west} {
		point.awaitOrders(0)
		point.awaitNothingInDoubt()
	}
	s.front.awaitNothingInDoubt()
	s.front.wantLines(t, 0, strings.Join(sent, " "), "get INVOICES")
	if count := committed.Load(); count != int64(len(sent)) {
		t.Errorf("%d commits succeeded for %d orders", count, len(sent))
	}
}

// A stompClient speaks STOMP 1.2, in frames with no escapes.
type stompClient struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func dialSTOMP(t *testing.T, b *testBroker) stompClient {
	conn, err := net.Dial("tcp", b.Address("stomp"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	c := stompClient{t, conn, bufio.NewReader(conn)}
	c.send("CONNECT\naccept-version:1.2\nhost:" + b.name + "\n\n")
	c.await("CONNECTED")
	return c
}

func (c stompClient) send(frames ...string) {
	c.t.Helper()
	if _, err := fmt.Fprint(c.conn, strings.Join(frames, "\x00")+"\x00"); err != nil {
		c.t.Fatal(err)
	}
}

// await returns the headers of the next frame, which must have that command.
func (c stompClient) await(command string) map[string]string {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(brokertest.Timeout)) // The read tells of a failure.
	frame, err := c.in.ReadString(0)
	lines := strings.Split(strings.TrimLeft(frame, "\n"), "\n")
	if err != nil || lines[0] != command {
		c.t.Fatalf("got %q, want %s: %v", frame, command, err)
	}
	headers := map[string]string{}
	for _, line := range lines[1:slices.Index(lines, "")] {
		key, value, _ := strings.Cut(line, ":")
		headers[key] = value
	}
	return headers
}

// forward acknowledges the next message and sends an invoice, in a transaction that ends with COMMIT or ABORT.
func (c stompClient) forward(invoice, end string) {
	c.t.Helper()
	c.send("BEGIN\ntransaction:t\n\n", "ACK\ntransaction:t\nid:"+c.await("MESSAGE")["ack"]+"\n\n",
		"SEND\ntransaction:t\ndestination:/queue/INVOICES\npersistent:true\n\n"+invoice, end)
}

func TestASTOMPTransactionOnAMemberWithNoPoint(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	s.front.MQSC("DEFINE QLOCAL(INVOICES)")
	s.front.Options.Listeners = []string{"stomp"}
	s.front.Restart()
	s.east.wantLines(t, 0, "", "put ORDERS a")
	c := dialSTOMP(t, s.front)
	c.send("SUBSCRIBE\nid:1\ndestination:/queue/ORDERS\nack:client-individual\n\n")
	c.forward("dropped", "ABORT\ntransaction:t\n\n")
	c.forward("kept", "COMMIT\ntransaction:t\nreceipt:1\n\n")
	c.await("RECEIPT")
	if depth := s.east.Display("DISPLAY QLOCAL(ORDERS) CURDEPTH")[0]["CURDEPTH"]; depth != "0" {
		t.Errorf("EAST has %s orders after the commit", depth)
	}
	s.front.wantLines(t, 0, "kept", "get INVOICES")
}
