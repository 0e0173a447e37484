package cli

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func TestJSONFormKeepsWhatASenderCanSet(t *testing.T) {
	noon := time.Date(2030, 1, 2, 12, 0, 0, 5, time.UTC)
	for _, m := range []sdk.Message{
		{Topic: "a/ü", Body: []byte("<\"line\"\n\x00\u2028>"), ID: []byte("id"), CorrelationID: []byte{}, Persistent: true, Priority: 9},
		{Body: []byte{0xFF, 0}, ID: []byte{0xC3}, CorrelationID: []byte{0x80}},
		{Body: []byte("null"), ID: []byte{}, CorrelationID: []byte{}, Properties: map[string]any{
			"int": int64(5), "float": 5.0, "text": "5", "bool": false, "bytes": []byte{0xAF}, "no bytes": []byte{},
			"least": int64(math.MinInt64), "most": int64(math.MaxInt64), "huge": 1e300, "whole": 1e20, "tiny": 5e-324, "inf": math.Inf(-1),
		}},
		{
			Body: []byte{}, ID: []byte{}, CorrelationID: []byte{}, ContentType: "text/xml", Type: "order", Retain: true,
			ReplyTo: sdk.Address{Queue: "Q", Topic: "t", Broker: "QM2"}, ExpiresAt: noon, DeliverAt: noon.Add(-time.Hour),
			AppIdentity: "till", AccountingToken: []byte{1}, Annotations: map[string][]byte{"mqtt.qos": {2}},
		},
	} {
		delivered := m
		delivered.Origin, delivered.User, delivered.Retained, delivered.BackoutCount = "QM1", "app", true, 2
		delivered.Timestamp, delivered.DeadLetter = noon, &sdk.DeadLetter{Reason: sdk.ReasonQueueFull, Queue: "Q"}
		line, err := json.Marshal(toJSON(&delivered))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := fromJSON(line, sdk.Send{}); err != nil || !reflect.DeepEqual(got.Message, m) {
			t.Errorf("%s\n got %+v, %v\nwant %+v", line, got.Message, err, m)
		}
	}
}

func TestJSONFormOverridesFlagsWithoutChangingThem(t *testing.T) {
	base := sdk.Send{Message: sdk.Message{Topic: "t", Persistent: true, Priority: 3, Properties: map[string]any{"a": "flag", "b": "flag"}}}
	got, err := fromJSON([]byte(`{"body":{"n": 1.50},"persistent":false,"props":{"b":1}}`), base)
	want := sdk.Send{ExplicitPersistence: true, Message: sdk.Message{
		Topic: "t", Body: []byte(`{"n": 1.50}`), Priority: 3, Properties: map[string]any{"a": "flag", "b": int64(1)},
	}}
	if err != nil || !reflect.DeepEqual(got, want) || base.Message.Properties["b"] != "flag" {
		t.Errorf("got %+v, %v; the flags are now %+v", got, err, base)
	}
}

func TestBadJSONNamesLineAndCause(t *testing.T) {
	for line, want := range map[string]string{
		`{"body":"é",}`:                         "column 13: invalid character '}'",
		`{"body":"a"`:                           "not closed",
		`{"body":"a"} {"body":"b"}`:             "column 13: more follows",
		`[{"body":"a"}]`:                        "not a JSON object",
		`{"topik":"a"}`:                         `unknown field "topik"; did you mean "topic"?`,
		`{"priority":"5"}`:                      `"priority" is a JSON string, and must be an integer`,
		`{"props":[]}`:                          `"props" is a JSON array, and must be an object`,
		`{"props":{"n":9223372036854775808}}`:   `property "n": 9223372036854775808 does not fit in 64 bits`,
		`{"props":{"n":[]}}`:                    `property "n": a property is`,
		`{"body":"a","body_base64":"YQ=="}`:     `both "body" and "body_base64"`,
		`{"body_base64":"!"}`:                   "base64",
		`{"priority":4.5}`:                      `"priority" is 4.5, and must be an integer`,
		`{"expires_at":"2030-01-31 12:00:00"}`:  "is not a time with its zone",
		`{"expires_at":"tomorrow"}`:             `"tomorrow"`,
		"{\"body\":\"caf\xe9\"}":                "not UTF-8",
		`{"props":{"b":{"base64":"","x":"y"}}}`: `property "b"`,
	} {
		inputs := slices.Collect(lineInputs(sdk.Send{}, strings.NewReader("{}\n\n"+line+"\n{}\n"), true, 100))
		err := inputs[len(inputs)-1].err
		if len(inputs) != 2 || err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", line, err, want)
		}
	}
}

func TestLines(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	for text, want := range map[string]string{
		"":                        "",
		"a\n\n b\t\n":             "a|| b\t|",
		"\ufeffa\r\nb":            "a|b|",
		"\ufeff" + long + "\r\nb": long + "|b|",
		"a\n" + long + long:       "a|MQRC_MSG_TOO_BIG_FOR_Q_MGR (2031): line 2 is longer",
		"\xff\xfea\x00\n\x00":     "line 1: the input is UTF-16",
	} {
		var got bytes.Buffer
		failed := false
		for in := range lineInputs(sdk.Send{}, strings.NewReader(text), false, len(long)) {
			if failed = in.err != nil; failed {
				got.WriteString(in.err.Error())
			} else {
				got.WriteString(string(in.send.Message.Body) + "|")
			}
		}
		if got.String() != want && (!failed || !strings.HasPrefix(got.String(), want) || strings.HasSuffix(want, "|")) {
			t.Errorf("%.20q: got %.80q, want %.80q", text, &got, want)
		}
	}
}

func TestPasswordFile(t *testing.T) {
	for _, text := range []string{"s3 cret", "s3 cret\n", "\ufeffs3 cret\r\n", "\ns3 cret\n \t\n"} {
		if got, err := readPassword(strings.NewReader(text), "file"); got != "s3 cret" || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "\n", "s3cret \n", "app\ns3cret\n", "\xff\xfes\x00", strings.Repeat("x", sdk.MaxCredentialBytes+1)} {
		if got, err := readPassword(strings.NewReader(text), "file"); err == nil {
			t.Errorf("%.20q: got %.20q", text, got)
		}
	}
}

func TestJSONAsOtherToolsWriteIt(t *testing.T) {
	noon := time.Date(2030, time.January, 31, 12, 0, 0, 0, time.UTC)
	for _, spelled := range []string{"2030-01-31 12:00:00Z", "2030-01-31T13:00:00+0100", "2030-01-31 14:00:00.000+02"} {
		got, err := fromJSON([]byte(`{"priority":4.0,"props":{"kg":null},"deliver_at":null,"expires_at":"`+spelled+`"}`), sdk.Send{})
		if m := got.Message; err != nil || m.Priority != 4 || len(m.Properties) != 0 || !m.DeliverAt.IsZero() || !m.ExpiresAt.Equal(noon) {
			t.Errorf("%s: got %+v, %v", spelled, m, err)
		}
	}
}
