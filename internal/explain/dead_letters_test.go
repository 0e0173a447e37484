package explain_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func causes(t *testing.T, b *brokertest.Broker, flags string) string {
	t.Helper()
	var all []string
	for line := range strings.Lines(run(t, b, 0, "", "dlq list --json "+flags)) {
		var c explain.Cause
		if err := json.Unmarshal([]byte(line), &c); err != nil || c.Oldest.IsZero() || c.Newest.Before(c.Oldest) {
			t.Fatal(line, err)
		}
		all = append(all, strings.TrimSpace(fmt.Sprintf("%d %d %s %s", c.Count, c.Reason, c.Queue, c.Subscription)))
	}
	return strings.Join(all, "; ")
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDeadLettersAreGroupedAndReplayed(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: `
		DEFINE QLOCAL(SMALL) MAXDEPTH(4)
		DEFINE QLOCAL(SHUT) PUT(DISABLED)
		DEFINE SUB(A) TOPICSTR('t') DEST(SMALL)
		DEFINE SUB(B) TOPICSTR('t') DEST(SHUT)`})
	if text := run(t, b, 1, "", "dlq list"); !strings.Contains(text, "ALTER QMGR DEADQ") {
		t.Error(text)
	}
	b.MQSC("ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE)")
	expect(t, run(t, b, 0, "", "dlq list"), "There are no dead letters.\n")

	var numbers string
	for i := range 100 {
		numbers += fmt.Sprintln(i)
	}
	run(t, b, 0, numbers, "pub t --persistent")
	run(t, b, 0, "", "put SYSTEM.DEAD.LETTER.QUEUE stray --persistent")
	b.Restart()
	expect(t, causes(t, b, ""), "100 2051 SHUT B; 96 2053 SMALL A; 1 0")
	if text := run(t, b, 0, "", "dlq list"); !strings.Contains(text, "96     MQRC_Q_FULL (2053)") {
		t.Error(text)
	}

	run(t, b, 2, "", "dlq replay --subscription=")
	expect(t, run(t, b, 1, "", "dlq replay --reason 2051 --json"), `{"count":100,"queue":"SHUT","reason":2051,"replayed":false}`+"\n")
	b.MQSC("ALTER QLOCAL(SMALL) MAXDEPTH(10)\nALTER QLOCAL(SHUT) PUT(ENABLED)")
	if text := run(t, b, 3, "", "dlq replay --reason 2053"); !strings.HasPrefix(text, "6 replayed to SMALL\n90 not replayed to SMALL: MQRC_Q_FULL") {
		t.Error(text)
	}
	expect(t, run(t, b, 0, "", "dlq replay --subscription B"), "100 replayed to SHUT\n")
	b.MQSC("ALTER QLOCAL(SMALL) MAXDEPTH(100)")
	expect(t, run(t, b, 0, "", "dlq replay --destination SHUT"), "There are no dead letters to replay.\n")
	expect(t, run(t, b, 0, "", "dlq replay"), "90 replayed to SMALL\n")
	expect(t, run(t, b, 0, "", "get SMALL"), numbers)
	expect(t, run(t, b, 0, "", "get SHUT"), numbers)
	expect(t, causes(t, b, ""), "1 0")
}

func TestABackoutQueueIsReplayedWithTheUsersRights(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: `
		DEFINE QLOCAL(POISON)
		DEFINE QLOCAL(WORK) BOQNAME(POISON)
		SET AUTHREC PRINCIPAL('app') OBJTYPE(QMGR) AUTHADD(CONNECT)
		SET AUTHREC PRINCIPAL('app') OBJTYPE(QUEUE) PROFILE(POISON) AUTHADD(GET)`})
	run(t, b, 0, "secret", "user add app")
	run(t, b, 0, "", "put WORK job")
	consumer, err := b.Client().Consume(t.Context(), sdk.Source{Queue: "WORK"}, client.ConsumerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	delivery, err := consumer.Next(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	delivery.Reject()
	if err := consumer.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := causes(t, b, "--queue POISON"); !strings.HasPrefix(got, "1 ") || !strings.HasSuffix(got, " WORK") {
		t.Error(got)
	}

	const replay = "GRAFTMQ_USER=app GRAFTMQ_PASSWORD=secret dlq replay --queue POISON"
	if text := run(t, b, 1, "", replay); !strings.Contains(text, "(2035)") {
		t.Error(text)
	}
	b.MQSC("SET AUTHREC PRINCIPAL('app') OBJTYPE(QUEUE) PROFILE(WORK) AUTHADD(PUT)")
	run(t, b, 0, "", replay)
	expect(t, run(t, b, 0, "", "get WORK"), "job\n")
}
