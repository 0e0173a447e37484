package console

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
)

// These bound what one message costs a page, whatever its size.
const (
	shownBodyBytes  = 16 << 10
	shownValueBytes = 512
	shownProperties = 100
)

// A message is what a page shows of one.
type message struct {
	Topic      string    `json:"topic"`
	Time       time.Time `json:"time"`
	Body       body      `json:"body"`
	Persistent bool      `json:"persistent"`
	Retained   bool      `json:"retained"`
	// DeadLetter is the reason, if it is one.
	DeadLetter string  `json:"dead_letter,omitempty"`
	Headers    []field `json:"headers"`
	Properties []field `json:"properties"`
}

type field struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Type  string `json:"type,omitempty"`
}

// A body is the start of some bytes: as text if they are UTF-8, and otherwise in hexadecimal.
type body struct {
	Text   string `json:"text"`
	Binary bool   `json:"binary"`
	Bytes  int    `json:"bytes"`
	Cut    bool   `json:"cut"`
}

func bodyOf(content []byte, limit int) body {
	end := min(limit, len(content))
	for end < len(content) && end > limit-utf8.UTFMax && !utf8.RuneStart(content[end]) {
		end--
	}
	b := body{Text: string(content[:end]), Bytes: len(content), Cut: end < len(content)}
	if b.Binary = !utf8.ValidString(b.Text); b.Binary {
		b.Text = fmt.Sprintf("% x", b.Text)
	}
	return b
}

func brief(content []byte) string {
	b := bodyOf(content, shownValueBytes)
	if b.Cut {
		return b.Text + "…"
	}
	return b.Text
}

func messageOf(m *sdk.Message) message {
	shown := message{
		Topic: m.Topic, Time: m.Timestamp, Body: bodyOf(m.Body, shownBodyBytes), Persistent: m.Persistent, Retained: m.Retained,
		Properties: propertiesOf(m),
	}
	header := func(name, value string) {
		if value != "" {
			shown.Headers = append(shown.Headers, field{Name: name, Value: brief([]byte(value))})
		}
	}
	moment := func(name string, t time.Time) {
		if !t.IsZero() {
			header(name, t.UTC().Format(time.RFC3339))
		}
	}
	if d := m.DeadLetter; d != nil {
		shown.DeadLetter = d.Reason.Error()
		header("Bound for queue", d.Queue)
		header("Bound for subscription", d.Subscription)
		moment("Dead-lettered", d.Time)
	}
	header("Message id", string(m.ID))
	header("Correlation id", string(m.CorrelationID))
	header("Content type", m.ContentType)
	header("Type", m.Type)
	header("Priority", strconv.Itoa(m.Priority))
	header("Reply to", strings.TrimSpace(m.ReplyTo.Queue+m.ReplyTo.Topic+" "+m.ReplyTo.Broker))
	header("User", m.User)
	header("Application", m.Application)
	header("Origin", m.Origin)
	moment("Due", m.DeliverAt)
	moment("Expires", m.ExpiresAt)
	if m.BackoutCount > 0 {
		header("Backout count", strconv.Itoa(m.BackoutCount))
	}
	return shown
}

// propertiesOf spells values as text, since JavaScript has no 64-bit integer in JSON, nor JSON a NaN.
func propertiesOf(m *sdk.Message) []field {
	fields := []field{}
	for i, name := range slices.Sorted(maps.Keys(m.Properties)) {
		if i == shownProperties {
			return append(fields, field{Name: "…", Value: fmt.Sprintf("and %d more", len(m.Properties)-i)})
		}
		value := m.Properties[name]
		f := field{Name: brief([]byte(name)), Type: strings.TrimSuffix(fmt.Sprintf("%T", value), "64")}
		if raw, isBytes := value.([]byte); isBytes {
			f.Type, value = "bytes", fmt.Sprintf("% x", raw)
		}
		f.Value = brief(fmt.Append(nil, value))
		fields = append(fields, f)
	}
	return fields
}
