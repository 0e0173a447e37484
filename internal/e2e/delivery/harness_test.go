package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// A testBroker is a process of its own, which keeps its ports when it is killed and started again.
type testBroker struct {
	*brokertest.Broker
	t    *testing.T
	ctx  context.Context
	name string
}

func wrap(t *testing.T, name string, b *brokertest.Broker) *testBroker {
	ctx, cancel := context.WithTimeout(t.Context(), 2*brokertest.Timeout)
	t.Cleanup(cancel)
	return &testBroker{b, t, ctx, name}
}

func start(t *testing.T, name, script string, settings ...string) *testBroker {
	t.Helper()
	return wrap(t, name, brokertest.Start(t, brokertest.Options{
		Binary: true, Args: []string{"--name", name}, Listeners: []string{"amqp", "http"}, MQSC: script, Settings: settings,
	}))
}

func (b *testBroker) crash() {
	b.Kill()
	b.Start()
}

func (b *testBroker) command(args ...string) *exec.Cmd {
	command := brokertest.Command(b.ctx, args...)
	command.Env = append(command.Env, "GRAFTMQ_SERVER="+b.Address("grpc"))
	return command
}

// run runs graftmq as a process, expects an exit status, and returns what it prints.
func (b *testBroker) run(status int, args ...string) string {
	b.t.Helper()
	var stdout, stderr strings.Builder
	command := b.command(args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState.ExitCode() != status {
		b.t.Fatalf("graftmq %q: %v, want status %d\n%s%s", args, err, status, &stdout, &stderr)
	}
	return stdout.String() + stderr.String()
}

func (b *testBroker) show(display, attribute string) string {
	b.t.Helper()
	for _, object := range b.Display("DISPLAY " + display + " ALL") {
		return object[attribute]
	}
	return ""
}

func (b *testBroker) await(display, attribute string, want any) {
	b.t.Helper()
	brokertest.Eventually(b.t, fmt.Sprintf("%s at %s has %s(%v)", display, b.name, attribute, want), func() bool {
		return b.show(display, attribute) == fmt.Sprint(want)
	})
}

func (b *testBroker) consume(c *client.Client, queue string) *client.Consumer {
	b.t.Helper()
	consumer, err := c.Consume(b.ctx, sdk.Source{Queue: queue}, client.ConsumerOptions{})
	must(b.t, err)
	return consumer
}

func (b *testBroker) subscribe(c *client.Client, s sdk.Subscription) *client.Consumer {
	b.t.Helper()
	consumer, err := c.Subscribe(b.ctx, s, client.ConsumerOptions{})
	must(b.t, err)
	return consumer
}

// take acknowledges the next message.
func (b *testBroker) take(consumer *client.Consumer) *sdk.Message {
	b.t.Helper()
	d, err := consumer.Next(b.ctx)
	must(b.t, err)
	d.Ack()
	return d.Message
}

func (b *testBroker) expect(consumer *client.Consumer, bodies ...string) {
	b.t.Helper()
	for _, body := range bodies {
		equal(b.t, "the next message", string(b.take(consumer).Body), body)
	}
}

func (b *testBroker) expectNoMore(consumer *client.Consumer) {
	b.t.Helper()
	if d, err := consumer.TryNext(b.ctx); !errors.Is(err, sdk.ReasonNoMessage) {
		b.t.Fatalf("got %+v, %v, want no message", d, err)
	}
}

// expectEachOnce takes count messages, which key must tell apart.
func (b *testBroker) expectEachOnce(consumer *client.Consumer, count int, key func(*sdk.Message) string) {
	b.t.Helper()
	for seen := map[string]bool{}; len(seen) < count; {
		k := key(b.take(consumer))
		if seen[k] {
			b.t.Fatalf("%q came twice", k)
		}
		seen[k] = true
	}
	b.expectNoMore(consumer)
}

func bodyOf(m *sdk.Message) string { return string(m.Body) }

type answer struct {
	status int
	header http.Header
	body   string
}

// request calls a messaging route, such as queue/Q/message, with headers as pairs. It is safe for any goroutine.
func (b *testBroker) request(address, method, route, body string, headers ...string) (answer, error) {
	request, err := http.NewRequestWithContext(b.ctx, method, "http://"+address+"/ibmmq/rest/v3/messaging/qmgr/"+b.name+"/"+route, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("ibm-mq-rest-csrf-token", "any")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}, err
}

func (b *testBroker) amqpSession() *amqp.Session {
	b.t.Helper()
	conn, err := amqp.Dial(b.ctx, "amqp://"+b.Address("amqp"), nil)
	must(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(b.ctx, nil)
	must(b.t, err)
	return session
}

func numbers(count int) (all []string) {
	for i := range count {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

// freeAddress is for a port that others must know before its broker starts.
func freeAddress(t *testing.T) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer free.Close()
	return free.Addr().String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
