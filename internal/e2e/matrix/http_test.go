package matrix_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// An httpPeer is Go's own HTTP client. It takes from queues by IBM's routes, and subscribes with Server-Sent Events.
type httpPeer struct {
	ctx    context.Context
	cancel context.CancelFunc
	t      *testing.T
	client *http.Client
	base   string
	as     login

	queue  string
	events *bufio.Reader
}

func connectHTTP(ctx context.Context, t *testing.T, at endpoint, as login) peer {
	p := &httpPeer{t: t, client: &http.Client{Transport: &http.Transport{}}, base: "http://" + at.address + "/ibmmq/rest/v3/messaging/qmgr/" + at.broker + "/", as: as}
	p.ctx, p.cancel = context.WithCancel(ctx)
	t.Cleanup(p.client.CloseIdleConnections)
	return p
}

// do returns the headers and the body, which stays open until the test ends.
func (p *httpPeer) do(method, path string, header http.Header, body []byte) (http.Header, io.Reader, error) {
	request, err := http.NewRequestWithContext(p.ctx, method, p.base+path, bytes.NewReader(body))
	must(p.t, err)
	maps.Copy(request.Header, header)
	request.Header.Set("ibm-mq-rest-csrf-token", "any")
	if p.as.user != "" {
		request.SetBasicAuth(p.as.user, p.as.password)
	}
	response, err := p.client.Do(request)
	must(p.t, err)
	p.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Header, response.Body, nil
	}
	var failure struct{ Error [1]struct{ Message string } }
	must(p.t, json.NewDecoder(response.Body).Decode(&failure))
	return nil, nil, fmt.Errorf("%s: %s", response.Status, failure.Error[0].Message)
}

func httpPath(queue, topic string) string {
	if queue != "" {
		return "queue/" + queue
	}
	return "topic/" + strings.ReplaceAll(url.PathEscape(topic), "%2F", "/")
}

func (p *httpPeer) send(queue string, m sdk.Message) error {
	properties, header := url.Values{}, http.Header{}
	for name, value := range typedHeaders(m.Properties) {
		properties.Set(name, value)
	}
	header.Set("graftmq-properties", properties.Encode())
	header.Set("Content-Type", m.ContentType)
	header.Set("graftmq-type", m.Type)
	header.Set("graftmq-reply-to-topic", m.ReplyTo.Topic)
	header.Set("ibm-mq-md-replyTo", m.ReplyTo.Queue)
	header.Set("ibm-mq-md-correlationId", string(m.CorrelationID))
	header.Set("ibm-mq-md-priority", strconv.Itoa(m.Priority))
	if m.Persistent {
		header.Set("ibm-mq-md-persistence", "persistent")
	}
	if !m.ExpiresAt.IsZero() {
		header.Set("ibm-mq-md-expiry", strconv.FormatInt(time.Until(m.ExpiresAt).Milliseconds(), 10))
	}
	_, _, err := p.do(http.MethodPost, httpPath(queue, m.Topic)+"/message", header, m.Body)
	return err
}

// subscribe makes a durable subscription, since only its reader confirms what it has seen. For a queue, which must be
// empty, it tries to take a message.
func (p *httpPeer) subscribe(to source) error {
	if p.queue = to.queue; p.queue != "" {
		_, _, err := p.do(http.MethodDelete, httpPath(p.queue, "")+"/message", nil, nil)
		return err
	}
	query := url.Values{"subscription": {rand.Text()}, "selector": {to.selector}, "since": {to.since}}
	if to.level != nil {
		query.Set("sublevel", strconv.Itoa(*to.level))
	}
	if p.as.durable != "" {
		query.Set("subscription", p.as.durable)
		query.Set("ack", "written")
	}
	_, stream, err := p.do(http.MethodGet, httpPath("", to.topic)+"/events?"+query.Encode(), nil, nil)
	p.events = bufio.NewReader(stream)
	return err
}

func (p *httpPeer) next() sdk.Message {
	if p.queue != "" {
		return p.take()
	}
	for {
		line, err := p.events.ReadString('\n')
		must(p.t, err)
		data, isData := strings.CutPrefix(line, "data: ")
		if !isData {
			continue
		}
		var event struct {
			Topic, Body, ContentType, CorrelationID, ReplyToTopic, Type string
			BodyBase64                                                  []byte
			Properties                                                  map[string]string
			Persistent                                                  bool
			Priority                                                    int
			ExpiresAt                                                   time.Time
		}
		must(p.t, json.Unmarshal([]byte(data), &event))
		return sdk.Message{
			Topic: event.Topic, Body: append(event.BodyBase64, event.Body...), Properties: typedProperties(p.t, event.Properties),
			ContentType: event.ContentType, CorrelationID: []byte(event.CorrelationID), ReplyTo: sdk.Address{Topic: event.ReplyToTopic},
			Type: event.Type, Persistent: event.Persistent, Priority: event.Priority, ExpiresAt: event.ExpiresAt,
		}
	}
}

// userProperty is one NAME;VALUE;TYPE of the header ibm-mq-usr.
var userProperty = regexp.MustCompile(`([^;,]+);("(?:[^"\\]|\\.)*"|[^;]*);(\w+)`)

func (p *httpPeer) take() sdk.Message {
	header, body, err := p.do(http.MethodDelete, httpPath(p.queue, "")+"/message?wait=60000", nil, nil)
	must(p.t, err)
	m := sdk.Message{
		Topic: header.Get("graftmq-topic"), ContentType: header.Get("Content-Type"), Type: header.Get("graftmq-type"),
		CorrelationID: []byte(header.Get("ibm-mq-md-correlationId")), Persistent: header.Get("ibm-mq-md-persistence") == "persistent",
		ReplyTo: sdk.Address{Queue: strings.TrimSuffix(header.Get("ibm-mq-md-replyTo"), "@QM1")},
	}
	m.Body, err = io.ReadAll(body)
	must(p.t, err)
	m.Priority, _ = strconv.Atoi(header.Get("ibm-mq-md-priority"))
	if left, err := time.ParseDuration(header.Get("ibm-mq-md-expiry") + "ms"); err == nil {
		m.ExpiresAt = time.Now().Add(left)
	}
	if reason, err := strconv.Atoi(header.Get("graftmq-dead-letter-reason")); err == nil {
		m.DeadLetter = &sdk.DeadLetter{Reason: sdk.Reason(reason), Queue: header.Get("graftmq-dead-letter-queue")}
	}

	others, err := url.ParseQuery(header.Get("graftmq-properties"))
	must(p.t, err)
	typed := map[string]string{}
	for name := range others {
		typed[name] = others.Get(name)
	}
	for _, parts := range userProperty.FindAllStringSubmatch(header.Get("ibm-mq-usr"), -1) {
		unquoted, _ := strconv.Unquote(parts[2])
		if suffix := map[string]string{"long": ":int", "double": ":float", "boolean": ":bool"}[parts[3]]; suffix != "" {
			typed[parts[1]+suffix] = parts[2]
		} else {
			typed[parts[1]] = unquoted
		}
	}
	m.Properties = typedProperties(p.t, typed)
	return m
}

func (p *httpPeer) vanish() { p.cancel() }
