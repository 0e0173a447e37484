package rest_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const (
	csrf     = "ibm-mq-rest-csrf-token"
	v2       = "/ibmmq/rest/v2/messaging/qmgr/QM1"
	v3       = "/ibmmq/rest/v3/messaging/qmgr/QM1"
	orders   = v3 + "/queue/ORDERS/message"
	mqscPath = "/ibmmq/rest/v2/admin/action/qmgr/QM1/mqsc"

	persistent = "ibm-mq-md-persistence: persistent"
)

// A rig is a broker with the queue ORDERS, and an HTTP client of it.
type rig struct {
	*brokertest.Broker
	t      *testing.T
	base   string
	client *http.Client
}

func start(t *testing.T, options brokertest.Options) *rig {
	t.Helper()
	options.Listeners = []string{"http"}
	options.MQSC = "DEFINE QLOCAL(ORDERS)\n" + options.MQSC
	b := brokertest.Start(t, options)
	r := &rig{Broker: b, t: t, base: "http://" + b.Address("http")}
	r.client = &http.Client{Transport: &http.Transport{}, Timeout: brokertest.Timeout}
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type answer struct {
	status int
	header http.Header
	body   string
}

// request has the CSRF token, unless a header is "-" and its name. The others are "NAME: VALUE".
func (r *rig) request(ctx context.Context, method, path, body string, headers ...string) *http.Request {
	request := must(http.NewRequestWithContext(ctx, method, r.base+path, strings.NewReader(body)))
	request.Header.Set(csrf, "")
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); {
		case name[0] == '-':
			request.Header.Del(name[1:])
		case name == "Host":
			request.Host = value
		default:
			request.Header.Add(name, value)
		}
	}
	return request
}

func (r *rig) try(request *http.Request) (answer, error) {
	response, err := r.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body)}, err
}

// expect also checks the answer against the OpenAPI file.
func (r *rig) expect(status int, method, path, body string, headers ...string) answer {
	r.t.Helper()
	request := r.request(r.t.Context(), method, path, body, headers...)
	got, err := r.try(request)
	if err != nil || got.status != status {
		r.t.Fatalf("%s %s %q: got %d %s (%v), want %d", method, path, headers, got.status, got.body, err, status)
	}
	checkDocumented(r.t, request, got)
	return got
}

func (r *rig) post(path, body string, headers ...string) answer {
	r.t.Helper()
	return r.expect(http.StatusCreated, http.MethodPost, path, body, headers...)
}

type errorEntry struct {
	Type, MsgID, Message, Explanation, Action string
	CompletionCode                            int
	ReasonCode                                sdk.Reason
}

func (r *rig) refused(status int, reason sdk.Reason, method, path, body string, headers ...string) errorEntry {
	r.t.Helper()
	entry := parseError(r.t, r.expect(status, method, path, body, headers...).body)
	if entry.ReasonCode != reason {
		r.t.Errorf("%s %s %q: got %s, want %v", method, path, headers, entry.Message, reason)
	}
	return entry
}

func parseError(t *testing.T, body string) errorEntry {
	t.Helper()
	var parsed struct{ Error []errorEntry }
	if err := json.Unmarshal([]byte(body), &parsed); err != nil || len(parsed.Error) != 1 {
		t.Fatalf("%q is not IBM's error body: %v", body, err)
	}
	entry := parsed.Error[0]
	if entry.Type != "rest" || entry.CompletionCode != 2 || entry.Explanation == "" || entry.Action == "" || !strings.HasPrefix(entry.Message, entry.MsgID+": ") {
		t.Errorf("incomplete error: %+v", entry)
	}
	return entry
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// await waits until a DISPLAY shows a value.
func (r *rig) await(display, key, want string) {
	r.t.Helper()
	brokertest.Eventually(r.t, fmt.Sprintf("%s shows %s(%s)", display, key, want), func() bool { return r.MQSC(display)[0][key] == want })
}

func (r *rig) put(send sdk.Send) {
	r.t.Helper()
	r.putAll([]sdk.Send{send})
}

func (r *rig) putAll(sends []sdk.Send) {
	r.t.Helper()
	session := must(r.Native().Connect(r.t.Context(), sdk.ConnectOptions{}))
	defer session.Close(r.t.Context(), sdk.CloseOptions{})
	answered := make(chan []sdk.Result, 1)
	session.Send(r.t.Context(), sends, func(results []sdk.Result) { answered <- results })
	for _, result := range <-answered {
		if result.Err != nil {
			r.t.Fatal(result.Err)
		}
	}
}

// takeNatively takes the next message from ORDERS.
func (r *rig) takeNatively() *sdk.Message {
	ctx, cancel := context.WithTimeout(r.t.Context(), brokertest.Timeout)
	defer cancel()
	session := must(r.Native().Connect(ctx, sdk.ConnectOptions{}))
	defer session.Close(ctx, sdk.CloseOptions{})
	session.Credit(must(session.Consume(ctx, sdk.Source{Queue: "ORDERS"}, sdk.ConsumerOptions{AutoAck: true})), 1)
	return must(session.Receive(ctx))[0].Message
}

func (r *rig) connect() *net.TCPConn {
	conn := must(net.Dial("tcp", r.Address("http"))).(*net.TCPConn)
	r.t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(brokertest.Timeout)); err != nil {
		r.t.Fatal(err)
	}
	return conn
}

// dial sends the head of a request on a connection that reads only when asked to.
func (r *rig) dial(method, path string, headers ...string) *net.TCPConn {
	conn := r.connect()
	lines := append([]string{method + " " + path + " HTTP/1.1", "Host: 127.0.0.1", csrf + ": x"}, headers...)
	must(io.WriteString(conn, strings.Join(lines, "\r\n")+"\r\n\r\n"))
	return conn
}

func statusOn(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
