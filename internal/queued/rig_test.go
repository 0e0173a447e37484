package queued_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/queued"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

const (
	control = queued.ControlQueue
	stream  = queued.DefaultStream

	// The subscription ALL copies every publication to the queue of that name.
	definitions = `DEFINE QLOCAL(REPLY)
		DEFINE QLOCAL(DEAD)
		DEFINE QLOCAL(A)
		DEFINE QLOCAL(B)
		DEFINE QLOCAL(ALL)
		DEFINE SUB(ALL) TOPICSTR('#') DEST(ALL)
		DEFINE TOPIC(PRICES) TOPICSTR('prices')
		ALTER QMGR DEADQ(DEAD)`
)

var operator = rights.Principal{Unrestricted: true}

// A rig is a real broker with its queued interface, on a simulated clock.
type rig struct {
	*networktest.Broker
	t       *testing.T
	net     *networktest.Network
	service *queued.Service
	log     bytes.Buffer
}

func run(t *testing.T, test func(t *testing.T, r *rig)) {
	networktest.Simulate(t, func(t *testing.T, net *networktest.Network) { test(t, newRig(t, net, "QM1")) })
}

func newRig(t *testing.T, net *networktest.Network, name string) *rig {
	r := &rig{Broker: net.Start(name, definitions), t: t, net: net}
	r.serve()
	t.Cleanup(r.stopServing)
	return r
}

func (r *rig) serve() {
	r.service = queued.Start(queued.Options{Broker: r.QueueManager, Authority: r.Authority, Command: r.Admin.Run, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
}

func (r *rig) stopServing() { r.service.Close(context.Background()) }

// restartOn starts the broker again on a store.
func (r *rig) restartOn(store sdk.Store) {
	r.stopServing()
	r.Stop()
	r.Store = store
	r.Start()
	r.serve()
}

// idle lets the interface do all that it will.
func (r *rig) idle() {
	time.Sleep(10 * time.Second)
	synctest.Wait()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// user adds one who may put commands, with more rights such as "QUEUE A PUT".
func (r *rig) user(name string, grants ...string) rights.Principal {
	r.t.Helper()
	who := rights.Principal{User: name}
	r.must(r.Authority.Adopt(r.t.Context(), auth.Standing{Who: who}))
	r.MQSC(fmt.Sprintf("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('%s') AUTHADD(CONNECT)", name))
	r.grant(who, append(grants, "QUEUE SYSTEM.BROKER.** PUT")...)
	return who
}

func (r *rig) grant(who rights.Principal, grants ...string) {
	r.t.Helper()
	for _, grant := range grants {
		words := strings.Fields(grant)
		r.MQSC(fmt.Sprintf("SET AUTHREC OBJTYPE(%s) PROFILE('%s') AUTHADD(%s) PRINCIPAL('%s')", words[0], words[1], words[2], who.User))
	}
}

// command makes a persistent one, to be answered on REPLY, from text such as "Publish|Topic=a|body=1". A name that starts in
// upper case is in the psc folder. The others are body, correl, reply, and any property after a "+".
func command(text string) sdk.Message {
	parts := strings.Split(text, "|")
	m := sdk.Message{Persistent: true, ReplyTo: sdk.Address{Queue: "REPLY"}, Properties: map[string]any{"psc.Command": parts[0]}}
	for _, part := range parts[1:] {
		switch name, value, _ := strings.Cut(part, "="); {
		case name == "body":
			m.Body = []byte(value)
		case name == "correl":
			m.CorrelationID = []byte(value)
		case name == "reply":
			m.ReplyTo.Queue = value
		case name == "volatile":
			m.Persistent = false
		case name[0] == '+':
			m.Properties[name[1:]] = value
		default:
			m.Properties["psc."+name] = value
		}
	}
	return m
}

// enqueue puts messages, and does not wait for the interface.
func (r *rig) enqueue(who rights.Principal, queue string, messages ...sdk.Message) {
	r.t.Helper()
	s, err := r.QueueManager.Connect(r.t.Context(), who, sdk.ConnectOptions{Application: "till"})
	r.must(err)
	var sends []sdk.Send
	for _, m := range messages {
		sends = append(sends, sdk.Send{Queue: queue, Message: m})
	}
	answered := make(chan []sdk.Result, 1)
	s.Send(r.t.Context(), sends, func(results []sdk.Result) { answered <- results })
	for _, result := range <-answered {
		r.must(result.Err)
	}
	r.must(s.Close(r.t.Context(), sdk.CloseOptions{}))
}

func commands(texts ...string) (messages []sdk.Message) {
	for _, text := range texts {
		messages = append(messages, command(text))
	}
	return messages
}

func (r *rig) put(who rights.Principal, queue string, texts ...string) {
	r.t.Helper()
	r.enqueue(who, queue, commands(texts...)...)
	r.idle()
}

// take empties a queue.
func (r *rig) take(queue string) []*sdk.Message {
	r.t.Helper()
	return r.Get(sdk.Source{Queue: queue}, r.Depth(queue))
}

// expect empties a queue, which must have had these bodies.
func (r *rig) expect(queue string, bodies ...string) []*sdk.Message {
	r.t.Helper()
	messages := r.take(queue)
	var got []string
	for _, m := range messages {
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, bodies) {
		r.t.Fatalf("%s has %q, not %q\n%s", queue, got, bodies, &r.log)
	}
	return messages
}

// responses empties REPLY, which must have had these, each "ok" or such as "error 3073".
func (r *rig) responses(want ...string) []*sdk.Message {
	r.t.Helper()
	messages := r.take("REPLY")
	var got []string
	for _, m := range messages {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%v %v", m.Properties["pscr.Completion"], m.Properties["pscr.Response.Reason"]), " <nil>"))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the responses are %q, not %q\n%s", got, want, &r.log)
	}
	return messages
}

// ask puts one command on the control queue, and returns the properties of its response.
func (r *rig) ask(who rights.Principal, text, want string) map[string]any {
	r.t.Helper()
	r.put(who, control, text)
	return r.responses(want)[0].Properties
}

// publish does so without the interface.
func (r *rig) publish(topic, body string, retain bool) {
	r.t.Helper()
	r.Send(sdk.Send{Message: sdk.Message{Topic: topic, Body: []byte(body), Persistent: true, Retain: retain, Properties: map[string]any{"body": body}}})
}

// retained lists the topics that have a retained publication.
func (r *rig) retained() (topics []string) {
	for _, o := range r.Display("DISPLAY TPSTATUS('#') WHERE(RETAINED EQ YES)") {
		topics = append(topics, cmp.Or(o["TOPICSTR"], o["TPSTATUS"]))
	}
	return topics
}

func (r *rig) subscriptions() (names []string) {
	for sub := range r.QueueManager.Subscriptions("queued") {
		names = append(names, sub.Name)
	}
	return names
}

// status is that of one queue, which must have these attributes, each as "NAME=start of its value".
func (r *rig) status(queue string, want ...string) {
	r.t.Helper()
	all := r.Display("DISPLAY PUBSUB TYPE(STREAM) ALL")
	i := slices.IndexFunc(all, func(o map[string]string) bool { return o["QUEUE"] == queue })
	for _, attribute := range want {
		if name, value, _ := strings.Cut(attribute, "="); i < 0 || !strings.HasPrefix(all[i][name], value) {
			r.t.Fatalf("%s lacks %s in %v", queue, attribute, all)
		}
	}
}

func (r *rig) logged(text string, times int) {
	r.t.Helper()
	if got := strings.Count(r.log.String(), text); got != times {
		r.t.Fatalf("the log has %q %d times, not %d:\n%s", text, got, times, &r.log)
	}
}

func equal[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, not %v", got, want)
	}
}

// A recordingStore keeps each commit, and takes a millisecond over it.
type recordingStore struct {
	sdk.Store
	mu       sync.Mutex
	recorded [][]sdk.Change
	// full has it take only the commits that may use its reserve.
	full atomic.Bool
}

func (s *recordingStore) Commit(ctx context.Context, b sdk.Batch) error {
	time.Sleep(time.Millisecond)
	if s.full.Load() && !b.UseReserve {
		return sdk.ErrFull
	}
	var changes []sdk.Change
	for _, c := range b.Changes {
		changes = append(changes, sdk.Change{Key: bytes.Clone(c.Key), Value: bytes.Clone(c.Value)})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recorded = append(s.recorded, changes)
	return s.Store.Commit(ctx, b)
}

func (s *recordingStore) commits() [][]sdk.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.recorded)
}
