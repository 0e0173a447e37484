package spring_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

const password = "a password for the shop"

// A shop is the example, with its broker and the two addresses in its fail-over URL.
type shop struct {
	*jvm
	// whole is the test that the processes belong to, since they outlast its steps.
	whole      *testing.T
	folder     string
	broker     *brokertest.Broker
	east, west *route
}

// openShop starts the example as a user who has only the rights in shop.mqsc. The queue BOOKED gets a copy of all that
// it publishes.
func openShop(t *testing.T) *shop {
	s := &shop{whole: t, folder: build(t)}
	s.broker = brokertest.Start(t, brokertest.Options{
		Binary: true, Listeners: []string{"amqp"}, Args: []string{"--mqsc", filepath.Join(example, "shop.mqsc")},
		MQSC: "DEFINE QLOCAL(BOOKED)\nDEFINE SUB(BOOKED) TOPICSTR('payments/booked') DEST(BOOKED)",
	})
	s.graftmq(t, password, "user", "add", "shop", "--group", "shop")
	s.east, s.west = newRoute(t, s.broker.Address("amqp")), newRoute(t, s.broker.Address("amqp"))
	s.west.down.Store(true)
	s.start(t)
	return s
}

func (s *shop) java(args ...string) *jvm {
	return startJVM(s.whole, s.folder, []string{"BROKERS=" + s.east.url() + "," + s.west.url(), "BROKER_PASSWORD=" + password}, args...)
}

func (s *shop) start(t *testing.T) {
	s.jvm = s.java("-jar", "target/shop.jar")
	s.awaitLine(t, "commands: order ID ACCOUNT CENTS, balance ACCOUNT")
}

func (s *shop) graftmq(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	outcome := s.broker.CLI(stdin, args...)
	if outcome.Status != 0 {
		t.Fatalf("graftmq %q: %s", args, outcome.Stderr)
	}
	return outcome.Stdout
}

// browse returns the bodies on a queue that mention word.
func (s *shop) browse(t *testing.T, queue, word string) []string {
	t.Helper()
	return mentioning(word, strings.Split(s.graftmq(t, "", "get", queue, "--browse"), "\n"))
}

func mentioning(word string, lines []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, word) })
}

func (s *shop) awaitOn(t *testing.T, queue, body string) {
	t.Helper()
	brokertest.Eventually(t, queue+" has "+body, func() bool { return len(s.browse(t, queue, body)) > 0 })
}

func (s *shop) depth(queue string) string {
	return s.broker.Display("DISPLAY QLOCAL(" + queue + ") CURDEPTH")[0]["CURDEPTH"]
}

// consumers returns how many are attached to a subscription, or "" if there is no such subscription.
func (s *shop) consumers(subscription string) string {
	for _, sub := range s.broker.Display("DISPLAY SUB('" + subscription + "') DEST") {
		return s.broker.Display("DISPLAY QSTATUS('" + sub["DEST"] + "') IPPROCS")[0]["IPPROCS"]
	}
	return ""
}

// expectBalance asks by request and reply.
func (s *shop) expectBalance(t *testing.T, account string, cents int) {
	t.Helper()
	answers := func() []string { return s.printed(t, account+" has paid ") }
	before := len(answers())
	s.enter(t, "balance "+account)
	brokertest.Eventually(t, "the balance is printed", func() bool { return len(answers()) > before })
	expect(t, "the balance of "+account, answers()[before:], fmt.Sprint(cents))
}

func expect(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}
