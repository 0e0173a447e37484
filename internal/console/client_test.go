package console_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/sdk"
)

const password = "correct horse"

// A visitor makes the calls that the pages do.
type visitor struct {
	t            *testing.T
	site, ticket string
}

type fields = map[string]any

type line struct {
	Reply   json.RawMessage
	Failure *struct{ Message string }
}

func start(t *testing.T, mqsc string, settings ...string) (*brokertest.Broker, visitor) {
	t.Helper()
	b := brokertest.Start(t, brokertest.Options{Listeners: []string{"console"}, MQSC: mqsc, Settings: append(settings, "storage.plugin=memory")})
	return b, visitor{t: t, site: "http://" + b.Address("console")}
}

func addUser(t *testing.T, b *brokertest.Broker, password string, args ...string) {
	t.Helper()
	if out := b.CLI(password+"\n", append([]string{"user", "add"}, args...)...); out.Status != 0 {
		t.Fatalf("user add: %+v", out)
	}
}

func (v visitor) signIn(user string) visitor {
	v.t.Helper()
	v.ticket = ask[string](v, "sign-in", fields{"user": user, "password": password})
	return v
}

// open makes a call, and returns its status and its lines as they come.
func (v visitor) open(name string, request any) (status int, next func() (line, bool)) {
	v.t.Helper()
	body, err := json.Marshal(request)
	if err != nil {
		v.t.Fatal(err)
	}
	r, _ := http.NewRequestWithContext(v.t.Context(), http.MethodPost, v.site+"/api/"+name, bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	if v.ticket != "" {
		r.Header.Set("Authorization", "Bearer "+v.ticket)
	}
	response, err := (&http.Client{Timeout: brokertest.Timeout}).Do(r)
	if err != nil {
		v.t.Fatal(err)
	}
	v.t.Cleanup(func() { _ = response.Body.Close() })
	lines := json.NewDecoder(response.Body)
	return response.StatusCode, func() (l line, more bool) {
		err := lines.Decode(&l)
		return l, err == nil
	}
}

func ask[Reply any](v visitor, name string, request any) (reply Reply) {
	v.t.Helper()
	_, next := v.open(name, request)
	l, _ := next()
	if err := json.Unmarshal(l.Reply, &reply); err != nil {
		v.t.Fatalf("%s %v: %v, %+v", name, request, err, l.Failure)
	}
	return reply
}

func (v visitor) expect(status int, name string, request any) {
	v.t.Helper()
	got, next := v.open(name, request)
	if got != status {
		l, _ := next()
		v.t.Errorf("%s %v: status %d, want %d: %s %+v", name, request, got, status, l.Reply, l.Failure)
	}
}

// expectEnd reads a call to its end, which must be a failure with that text.
func expectEnd(t *testing.T, next func() (line, bool), text string) {
	t.Helper()
	var last line
	for l, more := next(); more; l, more = next() {
		last = l
	}
	if last.Failure == nil || !strings.Contains(last.Failure.Message, text) {
		t.Errorf("the call ended with %+v, want a failure with %q", last.Failure, text)
	}
}

type listing struct {
	Offset, Total int
	Rows          []struct {
		Name, Level     string
		Hidden          bool
		Depth, Children int
		Value           *struct{ Text string }
	}
}

func (l listing) names() string {
	var names []string
	for _, row := range l.Rows {
		names = append(names, row.Name+row.Level)
	}
	return strings.Join(names, " ")
}

func publication(topic string) explain.Request {
	return explain.NewRequest(sdk.Send{Message: sdk.Message{Topic: topic}}, "")
}

func send(t *testing.T, b *brokertest.Broker, sends ...sdk.Send) {
	t.Helper()
	session, err := b.Native().Connect(t.Context(), sdk.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close(t.Context(), sdk.CloseOptions{})
	answered := make(chan []sdk.Result, 1)
	session.Send(t.Context(), sends, func(results []sdk.Result) { answered <- append([]sdk.Result(nil), results...) })
	for _, result := range <-answered {
		if result.Err != nil {
			t.Fatal(result.Err)
		}
	}
}

func retained(topic, body string) sdk.Send {
	return sdk.Send{Message: sdk.Message{Topic: topic, Body: []byte(body), Retain: true}}
}
