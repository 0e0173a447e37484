package delivery_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// askingForReports is a persistent message whose reports of arrival and delivery go to REPORTS.
func askingForReports(id string) sdk.Message {
	return sdk.Message{
		ID: []byte(id), Body: []byte(id), Persistent: true, ReplyTo: sdk.Address{Queue: "REPORTS"},
		Properties: map[string]any{"JMS_IBM_Report_COA": 256, "JMS_IBM_Report_COD": 2048},
	}
}

func subjectOf(report *sdk.Message) string {
	return fmt.Sprint(string(report.CorrelationID), " ", report.Properties["JMS_IBM_Feedback"])
}

func TestCopiesAndReportsComeOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	const senders, count = 10, 600
	b := start(t, "QM1", "DEFINE QLOCAL(AUDIT)\nDEFINE QLOCAL(REPORTS)\nDEFINE QLOCAL(Q) STREAMQ(AUDIT) STRMQOS(MUSTDUP)")
	var clients []*client.Client
	for range senders {
		clients = append(clients, b.Client())
	}
	for i, id := range numbers(count) {
		must(t, clients[i%senders].SendAsync(b.ctx, sdk.Send{Queue: "Q", Message: askingForReports(id)}, nil))
		if i == count/2 {
			must(t, clients[0].Flush(b.ctx))
			b.crash()
		}
	}
	consumer := b.consume(b.Client(), "Q")
	for i := range count {
		if b.take(consumer); i == count/2 {
			b.crash()
		}
	}
	must(t, consumer.Close(b.ctx))
	b.expectEachOnce(b.consume(b.Client(), "AUDIT"), count, bodyOf)
	b.expectEachOnce(b.consume(b.Client(), "REPORTS"), 2*count, subjectOf)
}

func TestTheOperatorLearnsOfLostCopiesAndReports(t *testing.T) {
	t.Parallel()
	b := start(t, "QM1", "DEFINE QLOCAL(AUDIT)\nDEFINE QLOCAL(REPORTS) MAXDEPTH(0)\nDEFINE QLOCAL(Q) STREAMQ(AUDIT)\nALTER QMGR DEADQ('')")
	contains(t, b.run(0, "explain", "--queue", "Q"), "would stream a copy to AUDIT")
	b.MQSC("ALTER QLOCAL(AUDIT) PUT(DISABLED)")
	c := b.Client()
	unstreamed := b.subscribe(c, sdk.Subscription{Topic: "$SYS/MQ/EVENT/unstreamed"})
	unreported := b.subscribe(c, sdk.Subscription{Topic: "$SYS/MQ/EVENT/unreported"})
	must(t, c.Put(b.ctx, "Q", askingForReports("1")))
	contains(t, bodyOf(b.take(unstreamed)), `"queue":"Q"`, `"reason":2051`)
	contains(t, bodyOf(b.take(unreported)), `"reason":2053`)
	contains(t, b.run(3, "doctor"), "Queue Q streams no copies", "[no-stream-queue]")
	b.MQSC("ALTER QLOCAL(Q) STRMQOS(MUSTDUP)")
	contains(t, b.run(1, "put", "Q", "refused"), "(2051)", "STRMQOS(MUSTDUP)")
}

func TestAMoveLeavesEachMessageOnOneQueueThroughACrash(t *testing.T) {
	t.Parallel()
	const count = 8000
	b := start(t, "QM1", `DEFINE QLOCAL(FROM) MAXDEPTH(100000)
		DEFINE QLOCAL(TO) MAXDEPTH(100000)
		DEFINE SUB(S) TOPICSTR('orders/#') DEST(FROM)`)
	c := b.Client()
	for i, body := range numbers(count) {
		m := sdk.Message{Topic: "orders/eu", Body: []byte(body), Persistent: true, Properties: map[string]any{"n": i}}
		must(t, c.SendAsync(b.ctx, sdk.Send{Message: m, Expiry: time.Hour}, nil))
	}
	must(t, c.Flush(b.ctx))
	before := b.run(0, "get", "FROM", "--browse", "--json", "--selector", "n BETWEEN 1 AND 2")
	contains(t, b.run(0, "move", "FROM", "TO", "--selector", "n > 0", "--count", "2"), "2 messages")
	equal(t, "what has moved", b.run(0, "get", "TO", "--browse", "--json"), before)
	contains(t, b.run(1, "move", "FROM", "MISSING"), "(2085)")

	mover := b.command("move", "FROM", "TO", "--retry-for", "0")
	must(t, mover.Start())
	brokertest.Eventually(t, "the move has begun", func() bool { return b.show("QLOCAL(TO)", "CURDEPTH") != "2" })
	b.crash()
	_ = mover.Wait() // It fails unless it had just finished.
	b.run(0, "move", "FROM", "TO")
	equal(t, "what is left", b.show("QLOCAL(FROM)", "CURDEPTH"), "0")
	moved := b.consume(c, "TO")
	b.expect(moved, append([]string{"1", "2", "0"}, numbers(count)[3:]...)...)
	b.expectNoMore(moved)
}
