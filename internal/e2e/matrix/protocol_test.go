package matrix_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// A protocol is a transport and the client that speaks to it.
type protocol struct {
	// listener is also its name.
	listener string
	connect  func(ctx context.Context, t *testing.T, at endpoint, as login) peer
	// lacks names what the protocol cannot express: fields of sdk.Message, and "queues".
	lacks []string
	// needs, if it is set, skips a test when the client is not installed.
	needs func(*testing.T)
}

var protocols = []protocol{
	{listener: "grpc", connect: connectNative},
	{listener: "mqtt", connect: connectMQTT, lacks: []string{"queues", "Type", "Priority"}},
	{listener: "amqp", connect: connectAMQP},
	{listener: "stomp", connect: connectSTOMP, needs: func(t *testing.T) { stompDriver(t) }},
	{listener: "http", connect: connectHTTP},
}

// An endpoint is a listener's address, and the name of its broker.
type endpoint struct{ address, broker string }

type login struct {
	user, password string
	// durable names the client and its subscription, which then outlasts the connection, and needs no acknowledgements.
	durable string
}

// A peer is a client in the broker's terms. It translates by the manual, with none of the transports' code. Its errors
// are the broker's refusals, and anything else fails the test.
type peer interface {
	// send returns once the broker has answered. It publishes if queue is empty.
	send(queue string, m sdk.Message) error
	// subscribe is called at most once.
	subscribe(source) error
	// next waits for a message, and does not acknowledge it.
	next() sdk.Message
	// vanish drops the connection without a goodbye.
	vanish()
}

// A source is a queue or a topic.
type source struct {
	queue, topic, selector, since string
	// level is the SUBLEVEL, unless it is nil.
	level *int
}

// A world is a broker with every listener, and the protocols whose clients are installed.
type world struct {
	*brokertest.Broker
	t         *testing.T
	name      string
	protocols []protocol
}

func start(t *testing.T, options brokertest.Options) *world { return startNamed(t, "QM1", options) }

func startNamed(t *testing.T, name string, options brokertest.Options) *world {
	w := &world{t: t, name: name}
	options.Args = []string{"--name", name}
	for _, p := range protocols {
		installed := p.needs == nil
		if !installed {
			t.Run(p.listener+" client", func(t *testing.T) { p.needs(t); installed = true })
		}
		if installed {
			w.protocols = append(w.protocols, p)
		}
		if p.listener != "grpc" {
			options.Listeners = append(options.Listeners, p.listener)
		}
	}
	w.Broker = brokertest.Start(t, options)
	return w
}

type party struct {
	protocol
	peer
}

// everyone connects a client of each protocol that lacks none of what is named.
func (w *world) everyone(as login, having ...string) (parties []party) {
	for _, p := range w.protocols {
		if !slices.ContainsFunc(having, func(what string) bool { return slices.Contains(p.lacks, what) }) {
			parties = append(parties, w.connect(p, w.Address(p.listener), as))
		}
	}
	return parties
}

func (w *world) connect(p protocol, address string, as login) party {
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*brokertest.Timeout)
	w.t.Cleanup(cancel)
	return party{p, p.connect(ctx, w.t, endpoint{address, w.name}, as)}
}

// subscribers connects a client of each protocol, and subscribes it.
func (w *world) subscribers(to source) []party {
	parties := w.everyone(login{})
	for _, p := range parties {
		w.accepted(p, p.subscribe(to))
	}
	return parties
}

func (w *world) accepted(p party, err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%s was refused: %v", p.listener, err)
	}
}

func (w *world) refused(p party, err error, reason sdk.Reason, words string) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason.Error()) || !strings.Contains(err.Error(), words) {
		w.t.Errorf("%s got %v, want %v with %q", p.listener, err, reason, words)
	}
}

func (w *world) receives(p party, body string) sdk.Message {
	w.t.Helper()
	m := p.next()
	if string(m.Body) != body {
		w.t.Fatalf("%s received %q, want %q", p.listener, m.Body, body)
	}
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
