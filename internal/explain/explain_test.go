package explain_test

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/sdk"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func startPrices(t *testing.T) *brokertest.Broker {
	script, err := os.ReadFile("testdata/prices.mqsc")
	if err != nil {
		t.Fatal(err)
	}
	return brokertest.Start(t, brokertest.Options{MQSC: string(script)})
}

// run expects a command to end with a status, and returns its output.
func run(t *testing.T, b *brokertest.Broker, status int, stdin, command string) string {
	t.Helper()
	outcome := b.CLI(stdin, strings.Fields(command)...)
	if outcome.Status != status {
		t.Fatalf("%s: %+v", command, outcome)
	}
	return outcome.Stdout + outcome.Stderr
}

func TestText(t *testing.T) {
	b := startPrices(t)
	run(t, b, 0, "secret", "user add app")
	var got strings.Builder
	for _, command := range []string{
		"explain Price/Fruit/Apples 0.40 --prop kind=Gala --prop crates=50 --retain --expiry 1m",
		"explain Price/Fruit/Pears",
		"explain Price/Fruit/Pears --non-persistent --level 3",
		"explain Price/Fruit/Plums --prop kind=Gala --prop crates:int=50",
		"explain Price/Fruit/Quince",
		"explain $SYS/MQ/x",
		"explain Price --level 0 --warn-no-subs",
		"explain Price --as app",
		"explain --queue FULL",
		"explain --queue TILLS",
		"explain --queue MISSING",
	} {
		got.WriteString("$ graftmq " + command + "\n" + run(t, b, 0, "", command) + "\n")
	}
	const golden = "testdata/prices.txt"
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(golden); err != nil || got.String() != strings.ReplaceAll(string(want), "\r\n", "\n") {
		t.Errorf("%v; if this is right, run the test with -update:\n%s", err, got.String())
	}
	if left := run(t, b, 0, "", "get TILLS") + run(t, b, 0, "", "get SYSTEM.DEAD.LETTER.QUEUE"); left != "" {
		t.Errorf("explain sent %q", left)
	}
}

func report(t *testing.T, text string) (r explain.Report, verdicts map[string]core.Verdict) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		t.Fatal(err)
	}
	verdicts = map[string]core.Verdict{}
	for _, s := range append(r.Subscriptions, r.NearMisses...) {
		verdicts[s.Name] = s.Verdict
	}
	return r, verdicts
}

func TestJSON(t *testing.T) {
	b := startPrices(t)
	r, verdicts := report(t, run(t, b, 0, `{"topic":"Price/Fruit/Apples","props":{"kind":"Gala","crates":50}}`, "explain --jsonl --json"))
	want := map[string]core.Verdict{
		"TILLS": "delivered", "ARCHIVE": "dead-lettered", "BULK": "delivered", "LEFTOVERS": "outranked",
		"EVERYTHING": "blocked", "FOLDED": "letter-case", "TWICE": "repeated-prefix",
	}
	if !reflect.DeepEqual(verdicts, want) || !r.Accepted || *r.WinningLevel != 1 || !r.Message.Persistent || r.Partial {
		t.Errorf("got %+v", r)
	}
	if r, _ = report(t, run(t, b, 0, "", "explain --queue TO.PEARS --persistent --json")); r.Topic != "Price/Fruit/Pears" || r.Reason != 2502 {
		t.Errorf("through an alias: %+v", r)
	}
	if r, _ = report(t, run(t, b, 0, "", "explain caf\xe9 --json")); r.Reason != sdk.ReasonTopicStringError {
		t.Errorf("a topic that is not UTF-8: %+v", r)
	}
}

func TestAUserSeesOnlyWhatDisplayShows(t *testing.T) {
	b := startPrices(t)
	run(t, b, 0, "secret", "user add app")
	grant := func(objectType, profile, rights string) {
		b.MQSC("SET AUTHREC PRINCIPAL('app') OBJTYPE(" + objectType + ") PROFILE(" + profile + ") AUTHADD(" + rights + ")")
	}
	check := func(shown, hidden string) {
		t.Helper()
		var all string
		for _, topic := range []string{"Apples", "Pears", "Plums"} {
			for _, form := range []string{"", " --json"} {
				all += run(t, b, 0, "", "GRAFTMQ_USER=app GRAFTMQ_PASSWORD=secret explain Price/Fruit/"+topic+form)
			}
		}
		for word := range strings.FieldsSeq(shown) {
			if !strings.Contains(all, word) {
				t.Errorf("%s is missing from:\n%s", word, all)
			}
		}
		for word := range strings.FieldsSeq(hidden) {
			if strings.Contains(all, word) {
				t.Errorf("%s is in:\n%s", word, all)
			}
		}
	}
	const aboveFruit = " TILLS EVERYTHING FOLDED PRICE "
	grant("QMGR", "'self'", "CONNECT")
	grant("TOPIC", "FRUIT", "PUB")
	check("(2502)", aboveFruit+`ARCHIVE BULK CHECKER LEFTOVERS TWICE FULL FRUIT PEARS DEFPRTY "winning_level":5`)
	grant("TOPIC", "FRUIT", "DSP")
	check(`(2502) (2053) ARCHIVE BULK TWICE TOPIC(FRUIT) "winning_level":5`, aboveFruit+"ALTER DEAD.LETTER PEARS")
	grant("QUEUE", "FULL", "INQ")
	check("QLOCAL(FULL)", aboveFruit+"DEAD.LETTER")

	displayed := run(t, b, 0, "DISPLAY SUB(*)", "GRAFTMQ_USER=app GRAFTMQ_PASSWORD=secret mqsc")
	if !strings.Contains(displayed, "SUB(ARCHIVE)") || strings.Contains(displayed, "SUB(TILLS)") {
		t.Errorf("DISPLAY has another rule:\n%s", displayed)
	}
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	r := explain.Report{Topic: "a\x1b[2J", Subscriptions: []explain.Subscription{{Name: "b\x1b[2J", Selector: "c\nd", Verdict: core.Filtered}}}
	if text := r.Text(0); strings.Contains(text, "\x1b") || strings.Contains(text, "\nd") {
		t.Errorf("got %q", text)
	}
}

func TestTextWrapsUnderItsOwnIndentation(t *testing.T) {
	r := explain.Report{Topic: "a", Reason: sdk.ReasonQueueFull, Detail: "one two three four five six seven eight nine ten"}
	expect(t, r.Text(40), "A publication on \"a\" would be refused.\n  MQRC_Q_FULL (2053): one two three four\n  five six seven eight nine ten\n")
}

func TestARequestKeepsItsTypes(t *testing.T) {
	send := sdk.Send{Level: new(0), Message: sdk.Message{Topic: "\xff", Properties: map[string]any{
		"text": "5", "int": int64(math.MaxInt64), "float": 5.0, "tenth": 0.1, "inf": math.Inf(1), "bool": true, "bytes": []byte{0, 255},
	}}}
	var request explain.Request
	encoded, err := json.Marshal(explain.NewRequest(send, ""))
	if err != nil || json.Unmarshal(encoded, &request) != nil {
		t.Fatal(err, encoded)
	}
	if got, err := request.Unpack(); err != nil || !reflect.DeepEqual(got, send) {
		t.Errorf("got %+v, %v", got, err)
	}
}
