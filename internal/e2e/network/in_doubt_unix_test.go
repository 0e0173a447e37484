//go:build unix

package network_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestDoctorNamesATransactionWhoseCoordinatorIsLost(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	s.east.wantLines(t, 0, "", "put ORDERS a --msg-id order-1")
	s.west.wantLines(t, 0, "", "put ORDERS b")
	c := s.front.Client()
	orders, err := c.Consume(t.Context(), sdk.Source{Queue: "ORDERS", Gather: true}, client.ConsumerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	tx := c.Begin()
	for range 2 {
		order, err := orders.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		tx.Ack(order)
	}
	// While WEST does not answer, the transaction stays prepared at EAST.
	if err := syscall.Kill(s.west.PID(), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer s.west.Kill()
	brokertest.AwaitFrozen(t, s.west.PID())
	go func() { _, _ = tx.Commit(t.Context()) }() // Its broker never comes back.
	id := s.east.await("DISPLAY INDOUBT(*)", "UOWSTATE=PREPARED", "RQMNAME=FRONT", "QUEUE=ORDERS")["INDOUBT"]
	s.front.Kill()

	s.east.await("DISPLAY INDOUBT("+id+")", "PROBLEM~FRONT", "MSGID=order-1")
	if report := s.east.CLI("", "doctor"); report.Status != 3 || !strings.Contains(report.Stdout, "Transaction "+id+" has held 1 message of ORDERS") {
		t.Errorf("doctor gave %+v", report)
	}
	resolve := "RESOLVE INDOUBT(" + id + ") ACTION(BACKOUT)"
	if rehearsed := s.east.CLI(resolve, "mqsc", "--dry-run"); !strings.Contains(rehearsed.Stdout, "Would back out transaction "+id) {
		t.Errorf("a dry run gave %+v", rehearsed)
	}
	s.east.wantLines(t, 0, "a", "get ORDERS --browse")
	s.east.MQSC(resolve)
	s.east.wantLines(t, 0, "a", "get ORDERS")
}
