package doctor_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/admin"
	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/doctor"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func examine(t *testing.T, b *brokertest.Broker) (findings []doctor.Finding) {
	t.Helper()
	got := b.CLI("", "doctor", "--json")
	if got.Stderr != "" {
		t.Fatal(got)
	}
	for line := range strings.Lines(got.Stdout) {
		var f doctor.Finding
		if err := json.Unmarshal([]byte(line), &f); err != nil {
			t.Fatal(err)
		}
		findings = append(findings, f)
	}
	if worrying := len(findings) > 0 && findings[0].Severity != doctor.Note; got.Status != map[bool]int{true: 3}[worrying] {
		t.Errorf("exit status %d after %s", got.Status, got.Stdout)
	}
	return findings
}

// expect takes a line of "SEVERITY CHECK SUBJECT" for each finding. It leaves out the disk, which is the machine's affair.
func expect(t *testing.T, findings []doctor.Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		if f.Problem == "" || f.Remedy == "" || !strings.Contains(manual(), "`"+f.Check+"`") {
			t.Errorf("%+v is incomplete, or not in the manual", f)
		}
		if f.Command != "" {
			must(t, admin.Verify(t.Context(), f.Command, func(r sdk.Reply) error {
				if !r.OK {
					t.Errorf("%s: %s", f.Command, r.Message)
				}
				return nil
			}))
		}
		if f.Check != "disk" {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Check, " ", f.Subject))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\n\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestTheCommandsMendWhatIsFound(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{})
	expect(t, examine(t, b), "note no-deadq QM1", "note no-standby QM1")

	b.MQSC(`DEFINE QLOCAL('full') MAXDEPTH(2)
		DEFINE QLOCAL(FILLING) MAXDEPTH(5)
		DEFINE QLOCAL(POISON) BOTHRESH(3) BOQNAME(TYPO)
		DEFINE SUB('it''s gone') TOPICSTR('news')
		DEFINE SUB(IDLE) TOPICSTR('quiet')
		DEFINE SUB(BUSY) TOPICSTR('news')`)
	b.CLI("", "put", "full", "1", "2")
	b.CLI("", "put", "FILLING", "1", "2", "3", "4")
	b.CLI("", "pub", "news", "1")
	if _, err := b.Client().Subscribe(t.Context(), sdk.Subscription{Name: "BUSY", Lifetime: sdk.Durable, Topic: "news", Mode: sdk.CreateOrResume}, client.ConsumerOptions{}); err != nil {
		t.Fatal(err)
	}
	findings := examine(t, b)
	expect(t, findings, "critical queue-full full", "warning no-backout-queue POISON", "warning queue-filling FILLING",
		"note abandoned-subscription it's gone", "note no-deadq QM1", "note no-standby QM1", "note unread-queue FILLING", "note unread-queue full")
	for _, f := range findings {
		b.MQSC(f.Command)
	}
	expect(t, examine(t, b), "note abandoned-subscription it's gone", "note no-standby QM1", "note unread-queue FILLING", "note unread-queue full")
}

func TestUndeliveredCopies(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"storage.plugin=memory", "limits.subscriptions=3"}, MQSC: `
		DEFINE QLOCAL(SHUT) PUT(DISABLED)
		DEFINE QALIAS(DANGLING) TARGET(NOWHERE)
		DEFINE SUB(A) TOPICSTR('a') DEST(SHUT)
		DEFINE SUB(B) TOPICSTR('b') DEST(DANGLING)
		DEFINE SUB(C) TOPICSTR('c') DEST(TYPO)
		ALTER QMGR DEADQ(DEAD)`})
	b.CLI("", "pub", "a", "dropped")
	expect(t, examine(t, b), "critical subscription-blocked A", "critical subscription-blocked B", "critical subscription-blocked C",
		"warning near-limit limits.subscriptions", "warning no-deadq QM1", "warning volatile-store memory", "note copies-dropped A", "note no-standby QM1")

	b.MQSC("DEFINE QLOCAL(DEAD)\nDELETE SUB(A)")
	b.CLI("", "pub", "b", "dead-lettered")
	b.MQSC("DEFINE QLOCAL(NOWHERE)\nDEFINE QLOCAL(TYPO)")
	expect(t, examine(t, b), "warning dead-letters DEAD", "warning volatile-store memory", "note no-standby QM1")
}

func TestManyOfAKindAreCounted(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"storage.plugin=memory"}})
	c := b.Client()
	for i := range 25 {
		b.MQSC(fmt.Sprintf("DEFINE SUB(X'%X') TOPICSTR('t')", fmt.Sprint("\x1b[2J\ncritical ", i)))
	}
	if err := c.Publish(t.Context(), sdk.Message{Topic: "t"}); err != nil {
		t.Fatal(err)
	}
	text := b.CLI("", "doctor").Stdout
	if strings.Count(text, "[abandoned-subscription]") != 10 || !strings.Contains(text, "And 15 more") ||
		strings.Contains(text, "\x1b") || strings.Contains(text, "\ncritical") {
		t.Error(text)
	}
}

func TestOnlyAnAdministratorMayAsk(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('app') AUTHADD(CONNECT, DSP)"})
	b.CLI("password\n", "user", "add", "app")
	if got := b.CLI("", "GRAFTMQ_PASSWORD=password", "doctor", "--user", "app"); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, "mqm") {
		t.Error(got)
	}
}
