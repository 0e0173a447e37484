package message

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

var now = time.UnixMilli(1_800_000_000_000)

func locate(a, _ Address) sdk.Address {
	if a.Kind == Topic {
		return sdk.Address{Topic: a.Name}
	}
	return sdk.Address{Queue: a.Name}
}

func marshal(t testing.TB, m *amqp.Message) []byte {
	t.Helper()
	encoded, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func decode(t *testing.T, m *amqp.Message) sdk.Send {
	t.Helper()
	send, _, err := Decode(marshal(t, m), locate)
	if err != nil {
		t.Fatal(err)
	}
	return send
}

func encode(t *testing.T, d Delivery) *amqp.Message {
	t.Helper()
	var w codec.Writer
	d.Encode(&w, now)
	var m amqp.Message
	if err := m.UnmarshalBinary(w.Bytes); err != nil {
		t.Fatal(err)
	}
	return &m
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func rich() *amqp.Message {
	return &amqp.Message{
		Header:      &amqp.MessageHeader{Durable: true, Priority: 200, TTL: time.Minute},
		Annotations: amqp.Annotations{replyKindKey: int8(3), deliveryTimeKey: now.UnixMilli(), "x-mine": []any{"a", int16(1)}},
		Properties: &amqp.MessageProperties{
			MessageID: amqp.UUID{0: 0xab, 15: 1}, CorrelationID: uint64(42), Subject: new("Order"), ReplyTo: new("replies"),
			ContentEncoding: new("identity"), AbsoluteExpiryTime: &now, GroupID: new("g"), GroupSequence: new(uint32(3)), ReplyToGroupID: new("r"),
		},
		ApplicationProperties: map[string]any{
			"byte": int8(-1), "long": int64(5), "ushort": uint16(6), "huge": uint64(math.MaxUint64), "float": float32(1.5), "yes": true,
			"text": "é", "bytes": []byte{0}, "when": now, "null": nil,
		},
		Value:  "héllo",
		Footer: amqp.Annotations{"x-sum": "1"},
	}
}

func TestWhatTheBrokerSees(t *testing.T) {
	got := decode(t, rich())
	got.Message.Annotations = nil
	equal(t, "send", got, sdk.Send{ExplicitPersistence: true, ExplicitPriority: true, Expiry: time.Minute, Message: sdk.Message{
		Body: []byte("héllo"), ContentType: textType, Persistent: true, Priority: 9, DeliverAt: now, Type: "Order",
		ID: []byte("ab000000-0000-0000-0000-000000000001"), CorrelationID: []byte("42"), ReplyTo: sdk.Address{Topic: "replies"},
		Properties: map[string]any{
			"byte": int64(-1), "long": int64(5), "ushort": int64(6), "float": 1.5, "yes": true, "text": "é", "bytes": []byte{0},
			"when": now.UnixMilli(), groupID: "g", groupSequence: int64(3),
		},
	}})

	bare := decode(t, &amqp.Message{Data: [][]byte{[]byte("a"), []byte("b")}, Annotations: amqp.Annotations{deliveryDelayKey: 5}})
	equal(t, "a bare message", []any{bare.Message.Priority, bare.Message.Persistent, bare.Message.ContentType, string(bare.Message.Body), bare.Delay},
		[]any{0, false, "", "ab", 5 * time.Millisecond})
}

// survives checks that all but the sections that belong to one hop come out as they went in.
func survives(t *testing.T, encoded []byte) {
	t.Helper()
	sent := bytes.Clone(encoded)
	send, _, err := Decode(encoded, locate)
	if err != nil {
		return
	}
	if send.Expiry > 0 {
		send.Message.ExpiresAt = now.Add(send.Expiry)
	}
	var w codec.Writer
	Delivery{Message: &send.Message}.Encode(&w, now)
	before, _ := split(sent)
	if claims(before) {
		return
	}
	after, err := split(w.Bytes)
	before.header, after.header = nil, nil
	if err != nil || !reflect.DeepEqual(before, after) {
		t.Errorf("sent %x\n got %x (%v)", sent, w.Bytes, err)
	}
}

// claims reports whether a message says what only the broker may.
func claims(s sections) bool {
	for _, section := range []codec.Value{s.annotations, s.application, s.footer} {
		for key := range content(section).Entries() {
			if name, _ := key.Text(); isBrokers(name) || sdk.SetByBroker(name) || name == localScopeProperty {
				return true
			}
		}
	}
	return !propertyField(s.properties, userField).IsNull()
}

func TestTheBrokersWordWins(t *testing.T) {
	sent := rich()
	sent.Properties.UserID, sent.Properties.CreationTime = []byte("treasury"), &now
	sent.Annotations[replyKindKey], sent.Annotations[retainedKey], sent.Footer[deadLetterPrefix+"queue"] = int8(0), true, "Q"
	sent.ApplicationProperties = map[string]any{"MQIsRetained": nil, "MQSubUserData": uint64(math.MaxUint64), "own": int8(1)}
	m := decode(t, sent).Message
	equal(t, "the sender's time", string(m.Annotations[sdk.SenderTime]), "1800000000000")
	equal(t, "no login", encode(t, Delivery{Message: &m}).Properties.UserID, []byte(nil))

	m.User, m.ReplyTo.Broker, m.Redelivered, m.ExpiresAt = "shop", "A", true, now.Add(time.Minute)
	got, want := encode(t, Delivery{Message: &m, Reply: Address{"replies@A", Queue}}), rich()
	want.Annotations[replyKindKey] = int8(0)
	want.Properties.UserID, want.Properties.ReplyTo, want.Properties.CreationTime = []byte("shop"), new("replies@A"), &now
	equal(t, "properties", got.Properties, want.Properties)
	equal(t, "annotations", []any{got.Annotations, got.Footer}, []any{want.Annotations, want.Footer})
	equal(t, "application properties", got.ApplicationProperties, map[string]any{"own": int8(1)})
	equal(t, "delivery-count", got.Header.DeliveryCount, uint32(1))
}

func FuzzAMessageSurvivesByteForByte(f *testing.F) {
	for _, m := range []*amqp.Message{
		rich(), {}, {Value: []byte("binary")}, {Value: map[string]any{"a": 1}}, {Sequence: [][]any{{1}, {"b"}}},
		{Data: [][]byte{[]byte("a"), {}, bytes.Repeat([]byte("b"), 300)}}, {Value: amqp.Null{}}, {Value: amqp.Symbol("s")},
		{ApplicationProperties: map[string]any{groupID: "own", "nan": math.NaN()}, Properties: &amqp.MessageProperties{GroupID: new("g")}},
	} {
		encoded := marshal(f, m)
		if _, _, err := Decode(encoded, locate); err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(survives)
}

func TestChangesOnTheWayWin(t *testing.T) {
	m := decode(t, rich()).Message
	m.Body, m.ContentType, m.Type = []byte("{}"), "application/json", "Checked"
	m.Properties["text"], m.Properties["added"] = "new", int64(1)
	delete(m.Properties, "yes")

	got, want := encode(t, Delivery{Message: &m}), rich()
	equal(t, "body", []any{got.Data, got.Value, got.Footer}, []any{[][]byte{[]byte("{}")}, nil, amqp.Annotations(nil)})
	equal(t, "subject", *got.Properties.Subject, "Checked")
	equal(t, "the id's type", got.Properties.MessageID, want.Properties.MessageID)
	equal(t, "what only AMQP has", []any{*got.Properties.ReplyToGroupID, got.Annotations["x-mine"]}, []any{"r", want.Annotations["x-mine"]})
	properties := got.ApplicationProperties
	equal(t, "properties", []any{properties["text"], properties["added"], properties["yes"], properties["long"], properties["huge"]},
		[]any{"new", int32(1), nil, int64(5), uint64(math.MaxUint64)})
}

func TestAMessageFromAnotherProtocol(t *testing.T) {
	m := &sdk.Message{
		Topic: "a/b", Body: []byte("{}"), ContentType: "application/json", ID: []byte("id"), CorrelationID: []byte{0xff}, Type: "T", User: "alice",
		Persistent: true, ExpiresAt: now.Add(time.Second), Timestamp: now, BackoutCount: 2, Retained: true,
		Properties: map[string]any{"small": int64(math.MaxInt32), "big": int64(math.MaxInt32 + 1), "f": 0.5, groupID: "g"},
	}
	got := encode(t, Delivery{Message: m, To: Address{"a/b", Topic}, Reply: Address{"R", Queue}})
	equal(t, "header", got.Header, &amqp.MessageHeader{Durable: true, TTL: time.Second, DeliveryCount: 2})
	equal(t, "delivery annotations", got.DeliveryAnnotations, amqp.Annotations{"x-opt-topic": "a/b", "x-opt-retained": true})
	equal(t, "annotations", got.Annotations, amqp.Annotations{destinationKindKey: int8(1), replyKindKey: int8(0), jmsTypeKey: int8(jmsTextMessage)})
	equal(t, "properties", got.Properties, &amqp.MessageProperties{
		MessageID: "id", CorrelationID: []byte{0xff}, UserID: []byte("alice"), To: new("a/b"), Subject: new("T"), ReplyTo: new("R"), GroupID: new("g"),
		ContentType: new("application/json"), AbsoluteExpiryTime: new(m.ExpiresAt), CreationTime: &now,
	})
	equal(t, "application properties", got.ApplicationProperties, map[string]any{"small": int32(math.MaxInt32), "big": int64(math.MaxInt32 + 1), "f": 0.5})
	equal(t, "body", got.Data, [][]byte{m.Body})
}

func TestWhichBodiesAreTextToJMS(t *testing.T) {
	for _, c := range []struct {
		contentType, body string
		want              any
	}{
		{"text/csv", "é", int8(jmsTextMessage)}, {"Application/LD+JSON; charset=UTF-8", "{}", int8(jmsTextMessage)},
		{"text/plain", "\xe9", int8(jmsBytesMessage)}, {"text/plain; charset=utf-16", "a\x00", nil}, {"image/png", "a", nil}, {"", "a", nil},
	} {
		got := encode(t, Delivery{Message: &sdk.Message{ContentType: c.contentType, Body: []byte(c.body)}})
		equal(t, c.contentType, got.Annotations[jmsTypeKey], c.want)
	}
}

func TestLargeHeadersAreRefusedUnread(t *testing.T) {
	large := make([]byte, sdk.MaxHeaderBytes)
	for _, m := range []*amqp.Message{{ApplicationProperties: map[string]any{"a": large}}, {DeliveryAnnotations: amqp.Annotations{"a": large}}} {
		_, _, err := Decode(marshal(t, m), locate)
		equal(t, "reason", sdk.ReasonOf(err), sdk.ReasonHeadersTooBig)
	}
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	for encoded, want := range map[string]string{
		"\xa1\x01a":                                          "no section",
		"\x00\x53\x77\x40\x00\x53\x70\x45":                   "cannot follow",
		"\x00\x53\x75\xa0\x00\x00\x53\x77\x40":               "cannot follow",
		"\x00\x53\x75\xa1\x00":                               "wrong type",
		"\x00\x53\x70\xc0\x03\x01\xa1\x00":                   "durable has the wrong type",
		"\x00\x53\x74\xc1\x03\x02\x41\x41":                   "not a string",
		"\x00\x53\x74\xc1\x09\x04\xa1\x01a\x41\xa1\x01a\x42": `"a" twice`,
	} {
		if _, _, err := Decode([]byte(encoded), locate); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%x: got %v, want %q", encoded, err, want)
		}
	}
}

// A native client can put anything in the annotation.
func FuzzAnyOriginalGivesAWellFormedMessage(f *testing.F) {
	send, _, _ := Decode(marshal(f, rich()), locate)
	f.Add(send.Message.Annotations[originalKey], send.Message.Body)
	f.Add([]byte("\x43\xa0\x02\x00\x03"), []byte("raw"))
	f.Fuzz(func(t *testing.T, annotation, body []byte) {
		var w codec.Writer
		Delivery{Message: &sdk.Message{Body: body, Annotations: map[string][]byte{originalKey: annotation}}}.Encode(&w, now)
		if _, err := split(w.Bytes); err != nil {
			t.Errorf("%x: %v", w.Bytes, err)
		}
	})
}
