package admin

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/graftmq/graftmq/internal/admin/dump"
	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/sdk"
)

func TestFullDumpFromMQLoads(t *testing.T) {
	script := readFile(t, "testdata/dmpmqcfg.mqsc")
	b := startBroker(t, "", nil)
	b.load(script)
	b.load(script)
	checkRoundTrip(t, b)

	// The script is worth only as much as it covers.
	given := map[*schema.Attribute]bool{}
	for statement := range mqsc.Statements(strings.NewReader(script)) {
		r, err := understand(statement.Text)
		must(t, err)
		for name := range r.given {
			given[r.command.kind.Find(name)] = true
		}
	}
	for _, k := range schema.Definitions {
		for i := range k.Attributes {
			if a := &k.Attributes[i]; !given[a] && !a.Has(schema.ReadOnly|schema.Foreign|schema.Ours|schema.Inherent) && k != schema.Sessions && !k.IsLimit() {
				t.Errorf("no %s in the script has %s", k.Keyword, a.Name)
			}
		}
	}
}

// The broker makes some of the system objects itself, and the table must agree with it.
func TestNewBrokerDumpsNothing(t *testing.T) {
	if script, _ := startBroker(t, "", nil).dump(operator); script != dump.Heading {
		t.Errorf("got more than the heading:\n%s", script)
	}
}

// checkRoundTrip loads a broker's dump into an empty one, which must then dump the same and hold the same.
func checkRoundTrip(t failer, original *testBroker) {
	script, _ := original.dump(operator)
	loaded := startBroker(t, "", nil)
	loaded.load(script)
	if again, _ := loaded.dump(operator); again != script {
		t.Fatalf("the dump\n%s\nloaded and dumped as\n%s", script, again)
	}
	// A dump that left something out would pass that much.
	want, got := original.definitions(), loaded.definitions()
	for i, line := range want {
		if i >= len(got) || got[i] != line {
			t.Fatalf("the dump\n%s\nlost %s", script, line)
		}
	}
	if len(got) > len(want) {
		t.Fatalf("the dump\n%s\nadded %s", script, got[len(want)])
	}
}

func (b *testBroker) definitions() (lines []string) {
	for _, k := range schema.Definitions {
		for o := range only(b.catalog(k).list(""), func(o schema.Object) bool { return !schema.IsManaged(o.Name) && o.Values["DURABLE"] != "NO" }) {
			if full, subscribes := o.Values[fullTopicKey]; subscribes {
				o = o.With(schema.Values{"TOPICOBJ": "", "TOPICSTR": full})
			}
			line := o.Identity() + " " + o.Values["BLOCKED"] + o.Values["KEPTBY"] + o.Values["DEFTYPE"]
			for _, a := range o.Differences(o.Blank()) {
				if !a.Has(schema.Secret) {
					line += " " + a.Write(o.Get(a.Name))
				}
			}
			lines = append(lines, line)
		}
	}
	return append(lines, fmt.Sprint(b.authority.Grants()))
}

func TestDumpOfAnyDefinitionsRoundTrips(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
		must(t, flag.Set("rapid.checks", "15"))
	}
	rapid.Check(t, func(t *rapid.T) {
		b := startBroker(t, "", nil)
		for _, command := range rapid.SliceOfN(rapid.Custom(anyChange), 40, 80).Draw(t, "script") {
			if transcript, tally := b.try(operator, command); tally.SyntaxErrors > 0 || tally.Read != 1 {
				t.Fatalf("%s", transcript)
			}
		}
		checkRoundTrip(t, b)
	})
}

var awkward = []string{"a", "it's", "''", " ", " a ", "+", "a -", "*", "# a", "a;b", "(a)", "a\nb", "\t", "é", "X'41'"}

// anyChange makes a valid command, with few enough names that commands meet.
func anyChange(t *rapid.T) string {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
	k := rapid.SampledFrom(append([]*schema.Kind{schema.Topics, schema.Subscriptions, schema.Topics, schema.Subscriptions, schema.Queues}, schema.Definitions...)).Draw(t, "kind")
	o := schema.Object{Kind: k, Name: pick("A", "b", "C.1")}
	if k.TypeKey != "" {
		o.Values = schema.Values{k.TypeKey: pick(k.Find(k.TypeKey).Words...)}
	}
	verb := pick("DEFINE", "DEFINE", "DEFINE", "ALTER", "DELETE")
	switch template := k.Copies[o.Type()]; {
	case k == schema.Brokers:
		verb = "ALTER"
	case k == schema.ChannelRules:
		verb = "SET"
	case template != "" && pick("new", "new", "default") == "default":
		o.Name = template
	case k == schema.Subscriptions:
		o.Name = pick(awkward...)
	case k == schema.Sessions:
		o.Name = "mqtt:" + pick(awkward...)
	}
	command := verb + " " + o.String()
	if verb == "DELETE" {
		return command
	}

	for a := range o.Attributes {
		var value string
		switch wanted := a.Has(schema.Required) || a.Name == "TOPICSTR" && verb == "DEFINE" || rapid.IntRange(0, 3).Draw(t, "") == 3; {
		// A subscription with a short EXPIRY would not wait for the dump.
		case !wanted || !o.Settable(a) || a.Name == "EXPIRY" || a.Name == "KEEPFOR":
			continue
		case a.Name == k.TypeKey:
			value = o.Type()
		case a.Name == "TOPICSTR":
			value = pick("t", "t/a,b", "t/it's", "t/#", "#", "t/*", " ")
		case a.Name == "SELECTOR":
			value = pick("a = 'it''s'", "a = 1 +\n2", `props.a == ";"`)
		case a.Name == "CLIENT":
			value = pick("", "amqp:it's")
		case a.Name == "MDURMDL":
			value = "SYSTEM.NDURABLE.MODEL.QUEUE"
		case a.Name == "DEST":
			value = "PROVIDED.QUEUE"
		case a.Refers != "":
			value = pick("A", "b")
		case a.Form == schema.FormText:
			value = pick(awkward...)
		case a.Form == schema.FormBytes:
			value = pick("00", "0A", "FFFF")
		case a.Form == schema.FormNumber:
			value = pick(append([]string{strconv.Itoa(a.Low), strconv.Itoa(a.High)}, a.Words...)...)
		default:
			value = pick(a.Words...)
		}
		command += " " + a.Write(value)
	}
	if verb == "DEFINE" {
		command += " " + pick("REPLACE", "NOREPLACE")
	}
	return command
}

func TestDumpSaysWhatMQSCCannotHold(t *testing.T) {
	b := startBroker(t, "", nil)
	session, err := b.broker.Connect(t.Context(), operator, sdk.ConnectOptions{})
	must(t, err)
	_, err = session.Subscribe(t.Context(), sdk.Subscription{Name: "LONG", Topic: "t", Lifetime: sdk.Durable, UserData: strings.Repeat("x", schema.MaxLongText+1)}, sdk.ConsumerOptions{})
	must(t, err)
	if script, warnings := b.dump(operator); script != dump.Heading || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "SUB('LONG') is left out") {
		t.Errorf("got %q with\n%.300s", warnings, script)
	}
}
