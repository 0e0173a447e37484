package matrix_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/clienttest"
	"github.com/graftmq/graftmq/sdk"
)

// A stompPeer is stomp.py, in a process of its own.
type stompPeer struct {
	t        *testing.T
	requests io.WriteCloser
	frames   *json.Decoder
	durable  string
}

type stompFrame struct {
	Command string
	Headers map[string]string
	Body    []byte
}

func stompDriver(t *testing.T, args ...string) *exec.Cmd {
	return clienttest.Python(t, "stomp", "python3-stomp", append([]string{"testdata/stomp_driver.py"}, args...)...)
}

func connectSTOMP(_ context.Context, t *testing.T, at endpoint, as login) peer {
	host, port, _ := net.SplitHostPort(at.address)
	driver := stompDriver(t, host, port)
	if as.user != "" {
		driver.Args = append(driver.Args, as.user, as.password)
	}
	driver.Stderr = os.Stderr
	requests, err := driver.StdinPipe()
	must(t, err)
	frames, err := driver.StdoutPipe()
	must(t, err)
	must(t, driver.Start())
	t.Cleanup(func() { _ = driver.Wait() }) // The end of the test has killed it.
	return &stompPeer{t, requests, json.NewDecoder(frames), as.durable}
}

func (p *stompPeer) exchange(request stompFrame) (answer stompFrame, refusal error) {
	must(p.t, json.NewEncoder(p.requests).Encode(request))
	must(p.t, p.frames.Decode(&answer))
	if answer.Command == "ERROR" {
		refusal = errors.New(answer.Headers["message"])
	}
	return answer, refusal
}

func stompDestination(queue, topic string) string {
	if queue != "" {
		return "/queue/" + queue
	}
	return "/topic/" + topic
}

func (p *stompPeer) send(queue string, m sdk.Message) error {
	headers := typedHeaders(m.Properties)
	headers["destination"], headers["content-type"], headers["type"] = stompDestination(queue, m.Topic), m.ContentType, m.Type
	headers["correlation-id"], headers["persistent"], headers["priority"] = string(m.CorrelationID), strconv.FormatBool(m.Persistent), strconv.Itoa(m.Priority)
	if m.ReplyTo != (sdk.Address{}) {
		headers["reply-to"] = stompDestination(m.ReplyTo.Queue, m.ReplyTo.Topic)
	}
	if !m.ExpiresAt.IsZero() {
		headers["expires"] = strconv.FormatInt(m.ExpiresAt.UnixMilli(), 10)
	}
	_, err := p.exchange(stompFrame{"SEND", headers, m.Body})
	return err
}

func (p *stompPeer) subscribe(to source) error {
	headers := map[string]string{"destination": stompDestination(to.queue, to.topic), "selector": to.selector, "since": to.since, "typed-headers": "true"}
	if to.level != nil {
		headers["sublevel"] = strconv.Itoa(*to.level)
	}
	if p.durable != "" {
		headers["durable-subscription-name"], headers["ack"] = p.durable, "auto"
	}
	_, err := p.exchange(stompFrame{Command: "SUBSCRIBE", Headers: headers})
	return err
}

func (p *stompPeer) next() sdk.Message {
	frame, _ := p.exchange(stompFrame{Command: "next"})
	take := func(name string) string {
		defer delete(frame.Headers, name)
		return frame.Headers[name]
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(take(name), 10, 64)
		return n
	}
	address := func(destination string) sdk.Address {
		if queue, ok := strings.CutPrefix(destination, "/queue/"); ok {
			return sdk.Address{Queue: queue}
		}
		return sdk.Address{Topic: strings.TrimPrefix(destination, "/topic/")}
	}
	m := sdk.Message{
		Body: frame.Body, ContentType: take("content-type"), Type: take("type"), ReplyTo: address(take("reply-to")),
		Topic:      address(take("destination")).Topic + address(take("original-destination")).Topic,
		Persistent: take("persistent") == "true", Retained: take("retained") == "true", Priority: int(number("priority")),
	}
	if id := take("correlation-id"); id != "" {
		m.CorrelationID = []byte(id)
	}
	if expires := number("expires"); expires > 0 {
		m.ExpiresAt = time.UnixMilli(expires)
	}
	if reason := number("dead-letter-reason"); reason > 0 {
		m.DeadLetter = &sdk.DeadLetter{Reason: sdk.Reason(reason), Queue: take("dead-letter-queue")}
	}
	for _, name := range []string{"subscription", "message-id", "ack", "content-length", "timestamp"} {
		take(name)
	}
	m.Properties = typedProperties(p.t, frame.Headers)
	return m
}

func (p *stompPeer) vanish() { p.requests.Close() }
