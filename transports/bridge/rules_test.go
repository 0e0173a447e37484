package bridge

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
)

// withSettings starts a bridge whose settings are those given, over a sound peer p and route r.
func withSettings(log io.Writer, pairs string) (*bridge, error) {
	settings := sdk.Settings{"peers.p.product": "artemis", "peers.p.url": "amqp://127.0.0.1", "routes.r.direction": "out", "routes.r.queue": "Q"}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	transport, err := New(sdk.Environment{BrokerName: "QM1", Settings: settings, Log: slog.New(slog.NewTextHandler(log, nil))})
	b, _ := transport.(*bridge)
	return b, err
}

func routeWith(t *testing.T, pairs string) *route {
	t.Helper()
	b, err := withSettings(io.Discard, pairs)
	if err != nil {
		t.Fatal(err)
	}
	return b.routes[0]
}

func TestBadSettingsAreNamed(t *testing.T) {
	const asTopic = "routes.r.queue= routes.r.topic=a/# "
	for pairs, want := range map[string]string{
		"url=amqp://x":                                        "peers.NAME.KEY and routes.NAME.KEY",
		"routes.a-b.queue=Q":                                  "letters, digits and _",
		"routes.r.direction= routes.r.queue=":                 "nothing to carry",
		"peers.p.pasword=hunter2":                             `peers.p: unknown setting "pasword"`,
		"peers.p.product=kafka":                               "[artemis graftmq ibmmq rabbitmq]",
		"peers.p.url=":                                        "amqp://HOST[:PORT]",
		"peers.p.url=localhost:5672":                          "amqp://HOST[:PORT]",
		"peers.p.url=amqp://localhost:70000":                  "amqp://HOST[:PORT]",
		"peers.p.url=amqp://localhost?password=hunter2":       "amqp://HOST[:PORT]",
		"peers.p.url=amqp://me:hunter2@localhost":             "give that as user and password",
		"peers.p.password=hunter2":                            "no user",
		"peers.p.password=hunter2 peers.p.password_file=f":    "not both",
		"peers.p.user=me peers.p.password_file=hunter2":       "password_file cannot be read",
		"peers.p.tls.ca=ca.pem":                               "write amqps://",
		"peers.p.url=amqps://localhost peers.p.tls.ca=ca.pem": "ca.pem",
		"peers.p.virtual_host=shop":                           "only for RabbitMQ",
		"peers.p.idle_timeout=0s":                             "at least 100ms",
		"routes.r.peer=q":                                     `routes.r: peer is "q"`,
		"routes.r.direction=both":                             "must be out, to the peer, or in",
		"routes.r.topic=t":                                    "one of queue and topic",
		"routes.r.window=0":                                   "from 1 to 4096",
		"routes.r.reject_queue=R":                             "only for a route in",
		"routes.r.direction=in routes.r.selector=a":           "only for a route out",
		"routes.r.remote_queue=Q routes.r.remote_topic=t":     "only on a route in to a topic",
		"routes.r.remote_topic=t.*":                           "the destination has wildcards",
		"routes.s.direction=in routes.s.queue=Q":              "can go only one way",

		asTopic + "routes.r.remote_topic=b.*":                      "the destination has wildcards",
		asTopic + "routes.r.direction=in peers.p.product=rabbitmq": "bind one to the exchange amq.topic with the key a.#",
	} {
		if _, err := withSettings(io.Discard, pairs); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", pairs, err, want)
		}
	}
}

// Reading the settings connects nowhere.
func TestAPeerOffLoopbackWithNoTLSIsWarnedOf(t *testing.T) {
	for url, want := range map[string]bool{"amqp://peer.invalid": true, "amqps://peer.invalid": false, "amqp://[::1]:5673": false} {
		var log strings.Builder
		if _, err := withSettings(&log, "peers.p.url="+url); err != nil || strings.Contains(log.String(), "has no TLS") != want {
			t.Errorf("%s: got %v and the log %q", url, err, log.String())
		}
	}
}

func TestAddressesAreTheProductsOwnAndComeBackAsTheyWent(t *testing.T) {
	for _, c := range []struct {
		product string
		d       destination
		want    string
	}{
		{"ibmmq", topic("/sports/a.b"), "/sports/a.b"},
		{"ibmmq", queue("DEV.QUEUE.1"), "DEV.QUEUE.1"},
		{"graftmq", topic("queue://Q"), "topic://queue://Q"},
		{"artemis", topic("prices/v1.2/*"), "prices.v1/2.*"},
		{"rabbitmq", queue("a b/c+é"), "/queues/a%20b%2Fc%2B%C3%A9"},
		{"rabbitmq", topic("prices/v1.2"), "/exchanges/amq.topic/prices.v1%2F2"},
	} {
		p := routeWith(t, "peers.p.product="+c.product).peer
		if address := p.address(c.d); address.Name != c.want || p.locate(address) != c.d {
			t.Errorf("%+v has the address %+v, which is read as %+v", c, address, p.locate(address))
		}
	}
	if r := routeWith(t, "routes.r.queue= routes.r.topic=a/+/# routes.r.remote_topic=b.c.*.#"); r.peer.address(r.remote).Name != "b.c.*.#" {
		t.Errorf("the pattern is %+v", r.remote)
	}
}

func TestTopicsKeepTheirLevelsBelowTheRoot(t *testing.T) {
	for _, c := range [][4]string{
		{"a/x/y", "a/#", "b/c/#", "b/c/x/y"},
		{"a", "a/#", "b/#", "b"},
		{"ab/x", "a/#", "b/#", "b"},
		{"", "#", "b/#", "b"},
		{"a/x/eu", "a/+/eu", "+/eu", "x/eu"},
		{"a/x", "a/#", "all", "all"},
		{"a#/x", "a#/+", "b/+", "b/x"},
	} {
		if got := translate(topic(c[0]), topic(c[1]), topic(c[2])); got != topic(c[3]) {
			t.Errorf("%q: got %+v", c, got)
		}
	}
}

func TestIBMMQsLongestTTLMeansNever(t *testing.T) {
	for product, want := range map[string]time.Duration{"ibmmq": 0, "artemis": unlimitedTTL} {
		encoded, _ := (&amqp.Message{Header: &amqp.MessageHeader{TTL: unlimitedTTL}, Value: "text"}).MarshalBinary()
		in := inbound{route: routeWith(t, "routes.r.direction=in peers.p.product="+product), peerName: "far"}
		if send, err := in.decode(encoded); err != nil || send.Expiry != want {
			t.Errorf("%s: got %v, %v", product, send.Expiry, err)
		}
	}
}

func TestTheLogHasEachCauseOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		b, _ := withSettings(&log, "")
		fail := func(causes string, wantLines int) {
			t.Helper()
			for _, cause := range causes {
				b.routes[0].status.fail(sdk.RouteRetrying, errors.New(string(cause)))
			}
			if strings.Count(log.String(), "route is retrying") != wantLines {
				t.Errorf("want %d lines after %s, and got:\n%s", wantLines, causes, log.String())
			}
		}
		fail("aaabab", 2)
		fail("cdefgh", causesPerPeriod)
		time.Sleep(logPeriod)
		fail("aa", causesPerPeriod+1)
	})
}

func TestOnlyAMessageThatIsToBlameIsSetAsideOrBackedOut(t *testing.T) {
	rejected := func(condition amqp.ErrCond) error {
		told := &amqp.Error{Condition: condition}
		return refusal{told, outcomeFor(told)}
	}
	detached := func(condition amqp.ErrCond) error {
		return fromPeer("no outcome", &amqp.LinkError{RemoteErr: &amqp.Error{Condition: condition}})
	}
	for i, c := range []struct {
		err            error
		singly         int
		outcome        sdk.Outcome
		goOn, suspects bool
	}{
		{rejected(amqp.ErrCondDecodeError), 0, sdk.Reject, true, false},
		{rejected(amqp.ErrCondUnauthorizedAccess), 1, sdk.Release, false, true},
		{rejected(amqp.ErrCondInternalError), 0, sdk.Return, false, true},
		{detached(amqp.ErrCondMessageSizeExceeded), 0, sdk.Release, false, true},
		{detached(amqp.ErrCondMessageSizeExceeded), 1, sdk.Reject, false, false},
		{detached(amqp.ErrCondInternalError), 1, sdk.Return, false, true},
		{detached(amqp.ErrCondResourceDeleted), 1, sdk.Release, false, false},
		{&amqp.ConnError{RemoteErr: &amqp.Error{Condition: amqp.ErrCondInternalError}}, 1, sdk.Release, false, false},
		{errors.New("EOF"), 1, sdk.Release, false, false},
	} {
		o := outbound{route: routeWith(t, "")}
		o.singly = c.singly
		if outcome, goOn, suspects := o.judge(c.err); outcome != c.outcome || goOn != c.goOn || suspects != c.suspects {
			t.Errorf("case %d, %v: got %v, %t, %t", i, c.err, outcome, goOn, suspects)
		}
	}
}
