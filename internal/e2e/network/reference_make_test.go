package network_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
	"github.com/graftmq/graftmq/storage/wal"
)

var newStore = flag.String("new-store", "", "the `file` for TestMakeReferenceStore to make, such as testdata/stores/2.zip")

// referenceDefinitions leaves few attributes at their defaults, so that one which is no longer read shows.
const referenceDefinitions = `
ALTER QMGR DEADQ(REF.DEAD) MAXMSGL(999999) MAXUMSGS(77) MAXHANDS(88) TREELIFE(99) CLWLUSEQ(ANY) DEFXMITQ(REF.ELSEWHERE) DESCR('référence')
DEFINE QLOCAL(REF.DEAD)
DEFINE QLOCAL(REF.ELSEWHERE) USAGE(XMITQ)
DEFINE QLOCAL(REF.ORDERS) DEFPSIST(YES) MAXDEPTH(123) MAXMSGL(200000) BOTHRESH(5) BOQNAME(REF.DEAD) DESCR('orders')
DEFINE QLOCAL(REF.ODD) PUT(DISABLED) GET(DISABLED) DEFPRTY(3) DEFPRESP(ASYNC) CAPEXPRY(600) MSGDLVSQ(FIFO) DEFSOPT(EXCL) NOSHARE +
	DEFBIND(NOTFIXED) CLWLUSEQ(ANY) CLWLPRTY(2) CLWLRANK(4)
DEFINE QLOCAL(REF.COPIES)
DEFINE QMODEL(REF.MODEL) DEFTYPE(PERMDYN) MAXDEPTH(50)
DEFINE QALIAS(REF.ALIAS) TARGET(REF.TOPIC) TARGTYPE(TOPIC)
DEFINE QALIAS(REF.SCOPED) TARGET(REF.SHARED) POINTS(FULL)
DEFINE QREMOTE(REF.REMOTE) RNAME(INBOX) RQMNAME(DOWN) XMITQ(DOWN)
DEFINE TOPIC(REF.TOPIC) TOPICSTR('ref/local') DEFPSIST(YES) DEFPRTY(2) PMSGDLV(ALLAVAIL) NPMSGDLV(ALL) USEDLQ(YES) PUBSCOPE(QMGR) +
	SUBSCOPE(QMGR) DURSUB(YES) MDURMDL(REF.MODEL) MNDURMDL(REF.MODEL) DEFPRESP(SYNC) CAPEXPRY(NOLIMIT)
DEFINE TOPIC(REF.SHUT) TOPICSTR('ref/local/shut') PUB(DISABLED) SUB(DISABLED) WILDCARD(BLOCK) PROXYSUB(FORCE) CAPEXPRY(50)
DEFINE SUB(REF.MANAGED) TOPICOBJ(REF.TOPIC) TOPICSTR('#') SELECTOR('integer < 0') USERDATA('note') SHARED(YES) VARUSER(ANY)
DEFINE SUB(REF.PROVIDED) TOPICSTR('ref/local/*') WSCHEMA(CHAR) DEST(REF.COPIES) DESTCORL(0102) PUBACCT(0304) PUBAPPID('copier') +
	PUBPRTY(1) PSPROP(NONE) SUBSCOPE(QMGR)
DEFINE SUB(REF.REFUSED) TOPICSTR('ref/local/prices') DEST(REF.ODD) PUBPRTY(ASQDEF)
DEFINE QLOCAL(REF.CAPPED) MAXDEPTH(0) MAXFSIZE(25) OVERFLOW(SKIP)
DEFINE SUB(REF.SKIPPED) TOPICSTR('ref/local/prices') DEST(REF.CAPPED)
DEFINE SUB(REF.IDLE) TOPICSTR('ref/idle') SUBLEVEL(4) REQONLY(YES) PAUSED(YES) SUBUSER('app')
DEFINE SUB(REF.NEWS) TOPICSTR('ref/news/#')
DEFINE QLOCAL(REF.AUDIT)
DEFINE QLOCAL(REF.REPORTS)
DEFINE QLOCAL(REF.PREPARED) DEFPSIST(YES)
DEFINE QLOCAL(REF.PAYMENTS) DEFPSIST(YES) STREAMQ(REF.AUDIT) STRMQOS(MUSTDUP) DUPCHECK(MSGID) BODELAY(11) BOMAXDLY(22) BOORDER(PASS) GRPIDLE(33)
DEFINE TOPIC(REF.HISTORY) TOPICSTR('ref/history') DEFPSIST(YES) HISTORY(999999999) HISTSIZE(44) DUPCHECK(MSGID)
DEFINE SUB(REF.INTERCEPTOR) TOPICSTR('ref/history/raw') SUBLEVEL(5)
DEFINE TOPIC(REF.PENDING) TOPICSTR('ref/pending')
DEFINE SUB(REF.PENDING) TOPICSTR('ref/pending') SELECTOR('JMSPriority = 0')
DEFINE QALIAS(REF.PENDING) TARGET(REF.PENDING) TARGTYPE(TOPIC)
DEFINE QLOCAL(REF.PUBLISHED) DEFPSIST(YES) STREAMQ(REF.PENDING)
DEFINE NAMELIST(REF.NAMES) NAMES(A,B)
DEFINE PROCESS(REF.PROCESS) APPLICID('program')
DEFINE SERVICE(REF.SERVICE) STARTCMD('program')
DEFINE LISTENER(REF.LISTENER) TRPTYPE(TCP) PORT(1500)
DEFINE AUTHINFO(REF.AUTHINFO) AUTHTYPE(IDPWOS) FAILDLAY(7)
DEFINE COMMINFO(REF.COMMINFO) MSGHIST(7)
SET CHLAUTH('REF.UNUSED') TYPE(ADDRESSMAP) ADDRESS('192.0.2.*') USERSRC(NOACCESS)
SET AUTHREC OBJTYPE(QMGR) GROUP('shop') AUTHADD(CONNECT)
SET AUTHREC PROFILE('REF.**') OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(PUT,GET)`

// referenceCommands are recorded with what they show. Some take messages, so their order matters.
var referenceCommands = []string{
	"DISPLAY QMGR ALL", "DISPLAY QUEUE(REF.*) ALL", "DISPLAY QLOCAL(DOWN) ALL", "DISPLAY TOPIC(REF.*) ALL", "DISPLAY SUB(REF.*) ALL",
	"DISPLAY NAMELIST(REF.*) ALL", "DISPLAY PROCESS(REF.*) ALL", "DISPLAY SERVICE(REF.*) ALL", "DISPLAY LISTENER(REF.*) ALL",
	"DISPLAY AUTHINFO(REF.*) ALL", "DISPLAY COMMINFO(REF.*) ALL", "DISPLAY CHLAUTH(REF.*) ALL", "DISPLAY AUTHREC", "user list",
	"DISPLAY CHANNEL(REF.*) ALL", "DISPLAY CHSTATUS(REF.DOWN) INDOUBT LSTSEQNO",
	"DISPLAY SUB(*) SUBTYPE(PROXY) ALL", "DISPLAY PUBSUB TYPE(PARENT)", "DISPLAY PUBSUB TYPE(CHILD)",
	"DISPLAY CLUSQMGR(*) QMTYPE SUSPEND", "DISPLAY QCLUSTER(*)", "DISPLAY TCLUSTER(*) TOPICSTR CLROUTE", "DISPLAY TPSTATUS('ref/shared') CLUSTER",
	"get REF.ORDERS --browse", "get REF.COPIES", "get REF.DEAD", "get DOWN --browse", "get SYSTEM.CLUSTER.TRANSMIT.FULL --browse",
	"sub --durable REF.MANAGED --wait 0", "sub --durable REF.NEWS --wait 0", "sub --durable REF.CLIENT --wait 0",
	"sub ref/local/prices --request-only", "sub ref/news/today --request-only",
	"DISPLAY INDOUBT(*) UOWSTATE RQMNAME QUEUE MSGID",
	"get REF.AUDIT", "sub --durable REF.INTERCEPTOR --wait 0", "DISPLAY SBSTATUS(REF.REWOUND) SINCE", "DISPLAY TPSTATUS('ref/history') HISTMSGS",
}

// unsteady matches the attributes that follow from the time, the time zone, the release or the state of a connection.
var unsteady = regexp.MustCompile(`(DATE|TIME)$|^(EXPIRY|VERSION|CMDLEVEL|PLATFORM|STATUS|LASTERR|LSTMSG..|MSGS|ASKED|INSTEP|DETAIL|PROBLEM|ADVICE)$`)

func TestMakeReferenceStore(t *testing.T) {
	if *newStore == "" {
		t.Skip("-new-store names no file")
	}
	ref := newReference(t, nil)
	// Its neighbours come through relays, which pass on no proof of their account.
	ref.Options.Settings = []string{"auth.insecure_allow_anonymous=true"}
	ref.Start()
	if got := ref.CLI(login.Password, "user", "add", login.User, "--group", "shop", "--cert-name", "till-3"); got.Status != 0 {
		t.Fatal(got)
	}
	ref.MQSC(referenceDefinitions)
	ref.addClients()
	ref.addMessages()
	ref.addHistory()
	ref.addNeighbours()
	ref.Stop()
	ref.addOutsider()
	ref.addUnloggedChanges()
	ref.forgetAddresses()
	ref.addOlderIDs()
	ref.addTransactionsInDoubt()
	// What came before is then in the table, and what follows is in the log.
	ref.store("compact")
	ref.addPendingWork()
	ref.addDoubt()

	dir := t.TempDir()
	ref.store("backup", filepath.Join(dir, backupName))
	data := filepath.Join(dir, dataName)
	check(t, os.CopyFS(walFolder(data), os.DirFS(walFolder(ref.DataDir))))
	check(t, errors.Join(os.Remove(filepath.Join(walFolder(data), "reserve")), os.Remove(filepath.Join(walFolder(data), "lock"))))
	ref.Start()
	check(t, os.WriteFile(filepath.Join(dir, showingsName), ref.recordShowings(), 0o600))

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	check(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()))
	file, err := os.OpenFile(*newStore, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	check(t, err)
	_, err = packed.WriteTo(file)
	check(t, errors.Join(err, file.Close()))
}

// addOutsider has a user with a group log in by a token, and sets limits for both.
func (b *testBroker) addOutsider() {
	issuer, usual := logintest.StartIssuer(b.t), b.Options.Settings
	b.Options.Settings = slices.Concat(usual, issuer.Settings(), []string{"auth.plugins=oidc"})
	b.Start()
	b.MQSC("DEFINE USERLIMIT('oidc:ann') MAXCONNS(5)\nDEFINE GROUPLIMIT('guests') MAXRATE(100)\nSET AUTHREC OBJTYPE(QMGR) GROUP('guests') AUTHADD(CONNECT)")
	session, err := b.Native().Connect(b.t.Context(), sdk.ConnectOptions{Password: issuer.Token("ann", logintest.Claims{"groups": []string{"guests"}})})
	check(b.t, err)
	check(b.t, session.Close(b.t.Context(), sdk.CloseOptions{}))
	b.Stop()
	b.Options.Settings = usual
}

// addUnloggedChanges adds and removes a user while there can be no audit log, so that the entries stay in the store.
func (b *testBroker) addUnloggedChanges() {
	folder := filepath.Join(b.DataDir, "audit")
	check(b.t, errors.Join(os.RemoveAll(folder), os.WriteFile(folder, nil, 0o600)))
	for _, verb := range []string{"add", "remove"} {
		if got := b.CLI(login.Password, "user", verb, "gone", "--data", b.DataDir); got.Status != 0 {
			b.t.Fatal(got)
		}
	}
	check(b.t, os.Remove(folder))
}

func (b *testBroker) addClients() {
	ctx, options := b.t.Context(), keptSession
	const century = 100 * 365 * 24 * time.Hour
	options.Will = &sdk.Will{Send: sdk.Send{Message: sdk.Message{Topic: "ref/wills", Body: []byte("gone")}}, Delay: century}
	session, err := b.Native().Connect(ctx, options)
	check(b.t, err)
	for _, s := range []sdk.Subscription{
		{Name: "REF.KEPT", Topic: "ref/local/+", Lifetime: sdk.WithSession, Wildcards: sdk.MQTTWildcards, NoLocal: true},
		{Name: "REF.CLIENT", Topic: "ref/local/prices", Lifetime: sdk.Durable, Expiry: century, Selector: `props.flag == true`},
	} {
		_, err := session.Subscribe(ctx, s, sdk.ConsumerOptions{})
		check(b.t, err)
	}
	_, err = session.CreateQueue(ctx, "REF.MODEL", "REF.DYNAMIC")
	check(b.t, err)
	send(b.t, session, numberedSend)
	committed := make(chan error, 1)
	session.Commit(ctx, sdk.Transaction{State: map[string][]byte{"cursor": []byte("17")}}, func(_ []sdk.Result, err error) { committed <- err })
	check(b.t, errors.Join(<-committed, session.Close(ctx, sdk.CloseOptions{Lost: true})))
}

func (b *testBroker) addMessages() {
	ctx, c := b.t.Context(), b.Client()
	publication := fullMessage
	publication.Topic, publication.Retain, publication.ReplyTo = "ref/local/prices", true, sdk.Address{Topic: "ref/replies"}
	check(b.t, errors.Join(
		c.Put(ctx, "REF.ORDERS", fullMessage),
		c.Put(ctx, "REF.ORDERS", sdk.Message{ID: []byte("large"), Body: largeBody}),
		c.Put(ctx, "REF.ORDERS", sdk.Message{Body: []byte("delayed"), DeliverAt: farFuture}),
		c.Put(ctx, "REF.ORDERS", sdk.Message{ID: []byte("returned"), Body: []byte("returned")}),
		c.Publish(ctx, publication),
		c.Publish(ctx, sdk.Message{Topic: "ref/large", Body: make([]byte, 5000), Persistent: true, Retain: true, ExpiresAt: farFuture}),
	))
	consumer, err := c.Consume(ctx, sdk.Source{Queue: "REF.ORDERS", MessageID: []byte("returned")}, client.ConsumerOptions{})
	check(b.t, err)
	delivery, err := consumer.Next(ctx)
	check(b.t, err)
	delivery.Return()
	check(b.t, c.Close(ctx))
}

// addHistory leaves a subscription rewound, with one of the publications that it is to get in its backlog already.
func (b *testBroker) addHistory() {
	publish := func(topic, body string) {
		check(b.t, b.Client().Publish(b.t.Context(), sdk.Message{Topic: topic, Body: []byte(body)}))
	}
	publish("ref/history/raw", "intercepted")
	publish("ref/history", "earlier")
	b.MQSC("DEFINE SUB(REF.REWOUND) TOPICSTR('ref/history')")
	publish("ref/history", "waiting")
	b.MQSC("RESET SUB(REF.REWOUND) SINCE('1h')")
	publish("ref/history", "live")
}

// addNeighbours gives the broker a parent, a child and a cluster, and leaves messages waiting for them.
func (b *testBroker) addNeighbours() {
	const receiver = "DEFINE CHANNEL(RING.%s) CHLTYPE(CLUSRCVR) CLUSTER(RING) CONNAME('%s')\n"
	ctx, c := b.t.Context(), b.Client()
	up := startBroker(b.t, "UP", "")
	down := startBroker(b.t, "DOWN", "ALTER QMGR PARENT(REF)\nDEFINE QLOCAL(INBOX)\nDEFINE SUB(DOWN) TOPICSTR('ref/down/#')")
	full := startBroker(b.t, "FULL", `ALTER QMGR REPOS(RING)
		DEFINE QLOCAL(REF.SHARED) CLUSTER(RING) DEFBIND(NOTFIXED)
		DEFINE TOPIC(SHARED) TOPICSTR('ref/shared') CLUSTER(RING) CLROUTE(TOPICHOST)`)
	full.MQSC(fmt.Sprintf(receiver, full.name, full.connName()))
	b.MQSC(fmt.Sprintf(receiver+"DEFINE CHANNEL(RING.FULL) CHLTYPE(CLUSSDR) CLUSTER(RING) CONNAME('%s')\nALTER QMGR PARENT(UP)", b.name, b.connName(), full.connName()))
	for _, relative := range []*testBroker{up, down} {
		b.connect(relative)
		relative.connect(b)
	}
	b.await("DISPLAY PUBSUB", "TYPE=PARENT", "STATUS=ACTIVE")
	b.await("DISPLAY SUB(*) SUBTYPE(PROXY) ALL", "TOPICSTR=ref/down/#")
	down.await("DISPLAY SUB(*) SUBTYPE(PROXY) ALL", "TOPICSTR=ref/news/#")
	b.await("DISPLAY TCLUSTER(*)", "TOPIC=SHARED")
	b.await("DISPLAY QCLUSTER(*)", "QUEUE=REF.SHARED")

	check(b.t, down.Client().Publish(ctx, sdk.Message{Topic: "ref/news/today", Body: []byte("from below"), Persistent: true, Retain: true}))
	b.await("DISPLAY CHSTATUS(DOWN.REF) ALL", "LSTSEQNO=1")
	b.await("DISPLAY TPSTATUS('ref/news/today')", "RETAINED=YES")
	check(b.t, c.Put(ctx, "REF.REMOTE", sdk.Message{Body: []byte("arrived"), Persistent: true}))
	b.await("DISPLAY CHSTATUS(REF.DOWN) ALL", "LSTSEQNO=1", "INDOUBT=NO")
	b.MQSC("STOP CHANNEL(REF.DOWN)\nSTOP CHANNEL(DOWN.REF)\nSTOP CHANNEL(RING.FULL)\nSUSPEND QMGR CLUSTER(RING)")
	check(b.t, errors.Join(
		c.Put(ctx, "REF.REMOTE", sdk.Message{Body: []byte("in doubt"), Persistent: true}),
		c.Publish(ctx, sdk.Message{Topic: "ref/down/today", Body: []byte("on its way down"), Persistent: true}),
		c.Put(ctx, "REF.SHARED", sdk.Message{Body: []byte("for any point"), Persistent: true}),
	))
	_, err := c.Send(ctx, sdk.Send{Message: sdk.Message{Topic: "ref/cleared", Persistent: true}, ClearRetained: true})
	check(b.t, err)
}

func (b *testBroker) openStore() sdk.Store {
	store, err := wal.New(sdk.Environment{DataDir: walFolder(b.DataDir)})
	check(b.t, err)
	return store
}

// forgetAddresses turns every neighbour's port into 0, so that a broker on the store calls nobody.
func (b *testBroker) forgetAddresses() {
	ctx, store, address := b.t.Context(), b.openStore(), regexp.MustCompile(`(127\.0\.0\.1[(:])\d+`)
	lease, err := store.Acquire(ctx)
	check(b.t, err)
	batch := sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + 1}
	_, err = store.Scan(ctx, sdk.Range{Start: []byte{recordKey}, End: []byte{recordKey + 1}}, func(key, value []byte) error {
		batch.Changes = append(batch.Changes, sdk.Change{Key: key, Value: address.ReplaceAll(value, []byte("${1}0"))})
		return nil
	})
	check(b.t, errors.Join(err, store.Commit(ctx, batch), store.Close()))
}

// openHere opens the stopped broker's store in the test's process. Its selector engines never answer.
func (b *testBroker) openHere(memoryBytes int) (in broker.Internals, _ sdk.Store) {
	ctx, store := b.t.Context(), b.openStore()
	engines, err := plugins.New(ctx, plugins.Config{Mode: plugins.Linked, Builtins: server.Builtins()})
	check(b.t, err)
	check(b.t, engines.Close())
	network := func(given broker.Internals) broker.Network {
		in = given
		return routing.New(in)
	}
	_, err = broker.Open(ctx, broker.Options{Name: referenceName, Store: store, Engines: engines, Network: network, MemoryBytes: memoryBytes})
	check(b.t, err)
	return in, store
}

func (b *testBroker) sendHere(opened *broker.Broker, sends ...sdk.Send) *broker.Session {
	session, err := opened.Connect(b.t.Context(), rights.Principal{User: login.User, Unrestricted: true}, sdk.ConnectOptions{})
	check(b.t, err)
	for _, s := range sends {
		send(b.t, session, s)
	}
	return session
}

// addOlderIDs takes more duplicate ids than a small memory holds, so that the first go into their buckets.
func (b *testBroker) addOlderIDs() {
	in, store := b.openHere(4 << 10)
	opened := in.Broker
	for n := range 40 {
		b.sendHere(opened, identifiedSend(fmt.Sprint("older ", n)))
	}
	check(b.t, errors.Join(opened.Close(b.t.Context()), store.Close()))
}

// addTransactionsInDoubt leaves one that a broker which has gone has prepared here, and one that it has yet to hear of.
func (b *testBroker) addTransactionsInDoubt() {
	in, store := b.openHere(0)
	ctx, table, gone := b.t.Context(), routing.Of(in.Broker), routing.Party{Name: "GONE", ID: "GONE_1"}
	session := b.sendHere(in.Broker,
		sdk.Send{Queue: "REF.PREPARED", Message: sdk.Message{Body: []byte("prepared")}},
		sdk.Send{Queue: "REF.PREPARED", Message: sdk.Message{Body: []byte("free")}})
	id, err := session.Consume(ctx, sdk.Source{Queue: "REF.PREPARED"}, sdk.ConsumerOptions{})
	check(b.t, err)
	session.Credit(id, 1)
	events, err := session.Receive(ctx)
	check(b.t, err)
	prepared := make(chan error, 1)
	table.Prepare(session, "THEIRS", gone, []sdk.Settlement{{Tag: events[0].Tag}}, func(err error) { prepared <- err })
	check(b.t, errors.Join(<-prepared, in.Change(ctx, func(monitor.Yield) error {
		table.Decide("OURS", []routing.Party{gone})
		return nil
	})))
	check(b.t, errors.Join(in.Broker.Close(ctx), store.Close()))
}

// addPendingWork leaves a recent duplicate id, a report that is still owed, and a report and a stream copy that wait for the
// selector of REF.PENDING.
func (b *testBroker) addPendingWork() {
	in, store := b.openHere(0)
	opened := in.Broker
	owed, pending := identifiedSend("recent"), sdk.Send{Queue: "REF.PUBLISHED", Message: sdk.Message{Body: []byte("streamed")}}
	owed.Message.CorrelationID, owed.Message.ReplyTo.Queue, owed.Message.Properties["JMS_IBM_Report_COD"] = []byte("owed"), "REF.REPORTS", int64(14336)
	pending.Message.ReplyTo.Topic, pending.Message.Properties = "ref/pending", map[string]any{"JMS_IBM_Report_COA": int64(256)}
	b.sendHere(opened, owed, pending)
	check(b.t, errors.Join(opened.Close(b.t.Context()), store.Close()))
}

// addDoubt does what a channel does just before it sends a batch.
func (b *testBroker) addDoubt() {
	ctx := b.t.Context()
	in, store := b.openHere(0)
	opened := in.Broker
	outbound, err := routing.Of(opened).OpenOutbound(ctx, "DOWN", "REF.DOWN", "")
	check(b.t, err)
	_, err = outbound.Take(ctx)
	check(b.t, err)
	prepared := make(chan error, 1)
	check(b.t, outbound.Prepare(1, format.ChannelSequence{Sequence: 2, Token: 7}, func(err error) { prepared <- err }))
	check(b.t, <-prepared)
	outbound.Close(1)
	// The stop leaves this client's will due.
	_, err = opened.Connect(ctx, rights.Principal{Unrestricted: true}, sdk.ConnectOptions{Will: &sdk.Will{Send: sdk.Send{Message: sdk.Message{Topic: "ref/wills"}}}})
	check(b.t, err)
	check(b.t, errors.Join(opened.Close(ctx), store.Close()))
}

func (b *testBroker) recordShowings() []byte {
	var showings []showing
	for _, command := range referenceCommands {
		objects := b.show(command)
		if len(objects) == 0 {
			b.t.Fatalf("%s shows nothing", command)
		}
		for _, object := range objects {
			maps.DeleteFunc(object, func(key string, _ any) bool { return unsteady.MatchString(key) })
		}
		showings = append(showings, showing{command, objects})
	}
	data, err := json.MarshalIndent(showings, "", "\t")
	check(b.t, err)
	return data
}
