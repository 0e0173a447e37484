package transporttest_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugin"
	"github.com/graftmq/graftmq/sdk/transporttest"
)

func TestMain(m *testing.M) {
	if name, ok := os.LookupEnv("FLAW"); ok {
		plugin.ServeTransport(flaw(name).new)
	}
	if name, ok := os.LookupEnv("CONNECTOR_FLAW"); ok {
		plugin.ServeTransport(flaw(name).newConnector)
	}
	os.Exit(m.Run())
}

type flaw string

func (f flaw) new(env sdk.Environment) (sdk.Transport, error) {
	return &transport{flaw: f, address: env.Settings["listen"]}, nil
}

func (f flaw) processChecks(samples []transporttest.Sample) []conformance.Check {
	return transporttest.ProcessChecks(host.Command{Path: os.Args[0], Env: []string{"FLAW=" + string(f)}}, nil, samples)
}

// A transport takes "TOPIC BODY" to publish and "TOPIC" to subscribe, with the flaw that it is given, if any.
type transport struct {
	flaw     flaw
	address  string
	listener net.Listener
}

func (t *transport) Listen(context.Context) (_ []string, err error) {
	if t.flaw == "ignores its setting" {
		t.address = "127.0.0.1:0"
	}
	if t.listener, err = net.Listen("tcp", t.address); err != nil {
		return nil, err
	}
	return []string{t.listener.Addr().String()}, nil
}

func (t *transport) Serve(ctx context.Context, broker sdk.Broker) error {
	context.AfterFunc(ctx, func() { t.listener.Close() })
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		conn, err := t.listener.Accept()
		if err != nil {
			return nil
		}
		clients.Go(func() { t.serve(ctx, broker, conn) })
	}
}

func (t *transport) serve(ctx context.Context, broker sdk.Broker, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	session, err := broker.Connect(ctx, sdk.ConnectOptions{Protocol: "test", RemoteAddress: conn.RemoteAddr().String()})
	if err != nil {
		return
	}
	if t.flaw != "leaves sessions open" {
		defer session.Close(context.Background(), sdk.CloseOptions{Lost: t.flaw != "never says lost"})
	}
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		topic, body, publishes := strings.Cut(lines.Text(), " ")
		switch {
		case topic == "" && t.flaw == "dies of an empty line":
			panic("an empty line")
		case publishes:
			t.publish(ctx, session, conn, sdk.Message{Topic: topic, Body: []byte(body)})
		default:
			subscribed, _ := session.Subscribe(ctx, sdk.Subscription{Topic: topic}, sdk.ConsumerOptions{AutoAck: true})
			session.Credit(subscribed.Consumer, 1)
			go func() {
				if events, err := session.Receive(ctx); err == nil {
					fmt.Fprintf(conn, "%s\n", events[0].Message.Body)
				}
			}()
		}
	}
}

func (t *transport) publish(ctx context.Context, session sdk.Session, conn net.Conn, m sdk.Message) {
	answer := make(chan error, 1)
	session.Send(ctx, []sdk.Send{{Message: m}}, func(results []sdk.Result) { answer <- results[0].Err })
	if t.flaw == "confirms at once" || <-answer == nil || t.flaw == "confirms a refusal" {
		fmt.Fprintln(conn, "OK")
	}
}

var samples = []transporttest.Sample{
	{Send: "fruit apple\n", Topic: "fruit", Body: "apple", Confirmation: "OK"},
	{Send: "fruit\n", Subscribes: true, Topic: "fruit", Body: "apple"},
}

func TestSoundPluginPassesEveryCheck(t *testing.T) {
	t.Parallel()
	sound := flaw("")
	for _, check := range append(transporttest.Checks(sound.new, nil, samples), sound.processChecks(samples)...) {
		if result := check.Run(t.Context()); result.Err != nil || result.Skipped != "" {
			t.Errorf("%+v", result)
		}
	}
}

func TestFlawsAreFound(t *testing.T) {
	t.Parallel()
	for name, checks := range map[string][]conformance.Check{
		"a taken port":                flaw("ignores its setting").processChecks(nil),
		"it outlasts":                 flaw("dies of an empty line").processChecks(nil),
		"it stops with clients":       transporttest.Checks(flaw("leaves sessions open").new, nil, samples),
		"a publication is confirmed":  flaw("confirms at once").processChecks(samples),
		"a refused publication":       flaw("confirms a refusal").processChecks(samples),
		"the session of a vanished c": flaw("never says lost").processChecks(samples),
	} {
		var err error
		for _, check := range checks {
			if strings.HasPrefix(check.Name, name) {
				err = check.Run(t.Context()).Err
			}
		}
		t.Log(err)
		if err == nil {
			t.Errorf("the check %q did not fail", name)
		}
	}
}

func TestReadSamples(t *testing.T) {
	path := filepath.Join(t.TempDir(), "samples.jsonl")
	if err := os.WriteFile(path, []byte(`{"send_base64":"/wA=","topic":"t","body":"b","confirmation":"OK"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := transporttest.ReadSamples(path)
	if want := (transporttest.Sample{Send: "\xff\x00", Topic: "t", Body: "b", Confirmation: "OK"}); err != nil || got[0] != want {
		t.Errorf("got %+v, %v", got, err)
	}
}
