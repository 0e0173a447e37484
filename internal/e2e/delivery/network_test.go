package delivery_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

const password = "correct horse"

func (b *testBroker) connName() string { return network.ConnNameOf(b.Address("grpc")) }

// link starts a channel each way between two brokers. Each transmission queue has the name of the broker at its far end.
func link(a, b *testBroker) {
	for _, pair := range [][2]*testBroker{{a, b}, {b, a}} {
		from, to := pair[0], pair[1]
		channel := from.name + "." + to.name
		to.MQSC(fmt.Sprintf("DEFINE CHANNEL(%s) CHLTYPE(RCVR)", channel))
		from.MQSC(fmt.Sprintf(`DEFINE QLOCAL(%[2]s) USAGE(XMITQ)
			DEFINE CHANNEL(%[1]s) CHLTYPE(SDR) XMITQ(%[2]s) CONNAME('%[3]s') SHORTTMR(1)
			START CHANNEL(%[1]s)`, channel, to.name, to.connName()))
	}
}

// allow lets a user connect, and put on some queues.
func (b *testBroker) allow(user string, queues ...string) {
	b.MQSC(fmt.Sprintf("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('%s') AUTHADD(CONNECT)", user))
	for _, queue := range queues {
		b.MQSC(fmt.Sprintf("SET AUTHREC PROFILE(%s) OBJTYPE(QUEUE) PRINCIPAL('%s') AUTHADD(PUT)", queue, user))
	}
}

func (b *testBroker) addUser(user string) {
	b.t.Helper()
	if added := b.CLI(password+"\n", "user", "add", user); added.Status != 0 {
		b.t.Fatal(added.Stderr)
	}
}

func TestReportsComeBackOverAChannel(t *testing.T) {
	t.Parallel()
	a := start(t, "A", "DEFINE QLOCAL(REPORTS)\nDEFINE QLOCAL(SECRET)")
	b := start(t, "B", "DEFINE QLOCAL(Q)\nDEFINE QLOCAL(DEAD)\nALTER QMGR DEADQ(DEAD)")
	link(a, b)
	reports, queue := a.consume(a.Client(), "REPORTS"), b.consume(b.Client(), "Q")
	roundTrip := func(sender *client.Client, id string) {
		t.Helper()
		must(t, sender.Put(a.ctx, "Q@B", askingForReports(id)))
		b.expect(queue, id)
		for _, feedback := range []string{" 259", " 260"} {
			report := a.take(reports)
			equal(t, "the report", []string{subjectOf(report), report.Origin}, []string{id + feedback, "B"})
		}
	}
	roundTrip(a.Client(), "anonymous")
	lost := askingForReports("lost")
	lost.Properties["JMS_IBM_Report_Exception"] = 16777216
	must(t, a.Client().Put(a.ctx, "MISSING@B", lost))
	equal(t, "the report of a dead letter", subjectOf(a.take(reports)), "lost 2085")
	dead := b.consume(b.Client(), "DEAD")
	b.expect(dead, "lost")

	// B has users, and the sender is none of them.
	a.addUser("ann")
	a.allow("ann", "B", "REPORTS")
	b.addUser("peer")
	ann := a.ClientWith(client.Options{User: "ann", Password: password})
	roundTrip(ann, "with users")
	prying := askingForReports("prying")
	prying.ReplyTo.Queue = "SECRET"
	equal(t, "a report to a queue that is closed to the sender", sdk.ReasonOf(ann.Put(a.ctx, "Q@B", prying)), sdk.ReasonNotAuthorized)

	b.allow("peer", "Q")
	b.MQSC("ALTER CHANNEL(A.B) CHLTYPE(RCVR) MCAUSER('peer')")
	b.crash()
	must(t, ann.Put(a.ctx, "Q@B", askingForReports("no way back")))
	b.expect(queue, "no way back")
	brokertest.Eventually(t, "the reports are dropped", func() bool { return strings.Contains(b.Log(), "event=unreported") })
	b.allow("peer", "A")
	roundTrip(ann, "as the MCAUSER")
	a.expectNoMore(reports)
}

func TestAStreamQueueAtAnotherBroker(t *testing.T) {
	t.Parallel()
	a := start(t, "A", "DEFINE QLOCAL(REPORTS)\nDEFINE QREMOTE(AUDIT) RNAME(AUDIT) RQMNAME(B)\nDEFINE QLOCAL(Q) STREAMQ(AUDIT) STRMQOS(MUSTDUP)")
	b := start(t, "B", "DEFINE QLOCAL(COPIES)\nDEFINE QLOCAL(AUDIT) STREAMQ(COPIES)")
	link(a, b)
	b.Kill()
	sender, err := a.amqpSession().NewSender(a.ctx, "Q", nil)
	must(t, err)
	for _, body := range numbers(10) {
		must(t, sender.Send(a.ctx, &amqp.Message{
			Header: &amqp.MessageHeader{Durable: true, TTL: time.Hour}, Value: body, ApplicationProperties: map[string]any{"JMS_IBM_Report_COA": 256},
			Properties: &amqp.MessageProperties{ReplyTo: new("REPORTS"), AbsoluteExpiryTime: new(time.Now().Add(time.Hour))},
		}, nil))
	}
	a.crash()
	b.Start()
	receiver, err := b.amqpSession().NewReceiver(b.ctx, "AUDIT", &amqp.ReceiverOptions{Credit: 10})
	must(t, err)
	for _, body := range numbers(10) {
		m, err := receiver.Receive(b.ctx, nil)
		must(t, err)
		equal(t, "the copy", []any{m.Value, m.Header.TTL, m.Properties.AbsoluteExpiryTime}, []any{body, time.Duration(0), (*time.Time)(nil)})
	}
	equal(t, "copies of copies", b.show("QLOCAL(COPIES)", "CURDEPTH"), "0")
	// Whatever the copies had B report would be ahead of this.
	b.run(0, "put", "REPORTS@A", "end", "--persistent")
	reports := a.consume(a.Client(), "REPORTS")
	a.await("QLOCAL(REPORTS)", "CURDEPTH", 11)
	a.expect(reports, append(make([]string, 10), "end")...)
}

func TestLocalScopeAndHistoryInACluster(t *testing.T) {
	t.Parallel()
	const channel = "DEFINE CHANNEL(C.%s) CHLTYPE(%s) CLUSTER(C) CONNAME('%s')\n"
	a, b := start(t, "A", "", "cluster.listen="+freeAddress(t)), start(t, "B", "")
	a.MQSC(fmt.Sprintf(channel, "A", "CLUSRCVR", a.connName()) + "ALTER QMGR REPOS(C)\nDEFINE TOPIC(PRICES) TOPICSTR('prices') CLUSTER(C)\n" + keepOrders + " CLUSTER(C)")
	b.MQSC(fmt.Sprintf(channel, "B", "CLUSRCVR", b.connName()) + fmt.Sprintf(channel, "A", "CLUSSDR", a.connName()))
	b.await("TCLUSTER(PRICES)", "CLSTATE", "ACTIVE")
	a.await("SUB(*) SUBTYPE(PROXY)", "DESTQMGR", "B")
	b.await("SUB(*) SUBTYPE(PROXY)", "DESTQMGR", "A")

	// Nobody subscribes, and each member keeps what is published at either.
	a.run(0, "pub", "orders/eu", "only at A", "--local-scope")
	a.run(0, "pub", "orders/eu", "from A")
	b.await("TPSTATUS('orders')", "HISTMSGS", 1)
	b.run(0, "pub", "orders/us", "from B")
	a.await("TPSTATUS('orders')", "HISTMSGS", 3)
	b.crash()
	contains(t, b.run(0, "sub", "orders/#", "--since", "1h", "--count", "2"), "from A\nfrom B\n")
	contains(t, a.run(0, "sub", "orders/#", "--since", "1h", "--count", "3"), "only at A\nfrom A\nfrom B\n")

	a.run(0, "pub", "prices/apples", "local", "--retain", "--persistent", "--local-scope")
	a.run(0, "pub", "prices/pears", "shared", "--retain", "--persistent")
	a.crash()
	far := b.subscribe(b.Client(), sdk.Subscription{Topic: "prices/#"})
	b.expect(far, "shared")
	a.run(0, "pub", "prices/plums", "local", "--local-scope")
	a.run(0, "pub", "prices/plums", "end")
	b.expect(far, "end")
	a.expect(a.subscribe(a.Client(), sdk.Subscription{Topic: "prices/#"}), "local", "shared")
}
