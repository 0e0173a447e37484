package queued_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/queued"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/memory"
)

func TestPSMODEStopsAndStartsIt(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for mode, warnings := range map[string]int{"COMPAT": 0, "DISABLED": 1} {
			equal(t, []int{len(r.TryMQSC("ALTER QMGR PSRTYCNT(1) PSNPMSG(KEEP) PSNPRES(SAFE) PSMODE(" + mode + ")")[0].Warnings)}, warnings)
			r.put(operator, stream, "Publish|Topic=a|body=queued")
			r.publish("a", "direct", false)
			r.expect("ALL", "direct")
			r.status(stream, "STATUS=INACTIVE", "CURDEPTH=1", "DETAIL=PSMODE("+mode+")")
			r.MQSC("ALTER QMGR PSMODE(ENABLED)")
			r.idle()
			r.expect("ALL", "queued")
		}
	})
}

func TestItHoldsNothingWhileItIsIdle(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC("ALTER QMGR DEADQ(' ')")
		r.Put(stream, "left")
		r.put(operator, stream, "Publish|Topic=a|body=1")
		store := &recordingStore{Store: r.Store}
		r.restartOn(store)
		r.idle()
		commits, delivered := len(store.commits()), r.QueueManager.Status().Counts.Delivered
		r.idle()
		if s := r.QueueManager.Status(); s.Connections > 0 || s.Counts.Delivered != delivered || len(store.commits()) != commits {
			t.Errorf("it has made %d commits, and the broker's status is %+v", len(store.commits())-commits, s)
		}

		r.MQSC(fmt.Sprintf("DELETE QLOCAL(%s) PURGE", stream))
		r.status(stream, "STATUS=ERROR", "DETAIL=there is no queue")
		r.MQSC(fmt.Sprintf("DEFINE QLOCAL(%s) GET(DISABLED)", stream))
		r.put(operator, stream, "Publish|Topic=a|body=2")
		r.expect("ALL", "1")
		r.MQSC(fmt.Sprintf("ALTER QLOCAL(%s) GET(ENABLED)", stream))
		r.idle()
		r.expect("ALL", "2")
	})
}

func TestDelayedCommandIsCarriedOutWhenItIsDue(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		m := command("Publish|Topic=a|body=late")
		m.DeliverAt = time.Now().Add(15 * time.Second)
		r.enqueue(operator, stream, m, command("Publish|Topic=a|body=early"))
		r.idle()
		r.expect("ALL", "early")
		r.idle()
		r.expect("ALL", "late")
	})
}

// storeAfter returns a store as it would be after a crash that followed those commits.
func storeAfter(r *rig, commits [][]sdk.Change) sdk.Store {
	store, err := memory.New(sdk.Environment{})
	r.must(err)
	lease, err := store.Acquire(r.t.Context())
	r.must(err)
	for i, changes := range commits {
		r.must(store.Commit(r.t.Context(), sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + uint64(i) + 1, Changes: changes}))
	}
	return store
}

func TestCrashAfterEachCommit(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		store := &recordingStore{Store: storeAfter(r, nil)}
		r.restartOn(store)
		r.MQSC(definitions + " PSMODE(COMPAT)")
		r.publish("prices/old", "old", true)
		texts := []string{"RegSub|Topic=prices/#|QName=A", "RegSub|Topic=prices/#|QName=B|SubName=b|RegOpt=CorrelAsId|correl=b"}
		var bodies []string
		for i := range 300 {
			bodies = append(bodies, strconv.Itoa(i))
			texts = append(texts, "Publish|Topic=prices/new|PubOpt=RetainPub|body="+bodies[i])
		}
		texts = append(texts, "Wrong|body=bad", "DeregSub|SubName=b", "DeletePub|Topic=prices/new", "Publish|Topic=prices/new|body=last")
		r.put(r.user("alice", "TOPIC PRICES PUB,SUB", "QUEUE ** PUT"), stream, texts...)
		r.MQSC("ALTER QMGR PSMODE(ENABLED)")
		first := len(store.commits())
		r.idle()

		commits, want := store.commits(), strings.Fields(strings.Repeat("ok ", len(texts)))
		want[len(want)-4] = "error 2336"
		if len(commits) < first+6 {
			t.Fatalf("there are only %d commits to crash after", len(commits)-first)
		}
		for n := first; n <= len(commits); n++ {
			r.restartOn(storeAfter(r, commits[:n]))
			r.idle()
			r.responses(want...)
			r.expect("DEAD", "bad")
			for _, queue := range []string{"A", "ALL"} {
				r.expect(queue, slices.Concat([]string{"old"}, bodies, []string{"last"})...)
			}
			// A subscription that takes MQSC may get its retained publications twice.
			if r.Depth("B") == len(bodies)+2 {
				equal(t, []string{string(r.Get(sdk.Source{Queue: "B"}, 1)[0].Body)}, "old")
			}
			r.expect("B", append([]string{"old"}, bodies...)...)
			equal(t, []int{len(r.subscriptions()), r.Depth(stream)}, 1, 0)
			equal(t, r.retained(), "prices/old")
		}
	})
}

func TestStopAtEachMoment(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		store := &recordingStore{Store: r.Store}
		for moment := range 24 {
			r.MQSC("ALTER QMGR PSMODE(COMPAT)")
			r.put(operator, stream, "RegSub|Topic=a|QName=A", "Publish|Topic=a|body=1", "RegSub|Topic=a|QName=B|RegOpt=Local", "Publish|Topic=a|body=2",
				"DeregSub|Topic=a|QName=A", "DeregSub|QName=B|RegOpt=DeregAll", "Publish|Topic=a|body=3")
			r.stopServing()
			r.MQSC("ALTER QMGR PSMODE(ENABLED)")
			r.restartOn(store)
			time.Sleep(time.Duration(moment) * 500 * time.Microsecond)
			r.restartOn(store)
			r.idle()
			r.responses("ok", "ok", "ok", "ok", "ok", "ok", "ok")
			r.expect("A", "1", "2")
			r.expect("B", "2")
			r.expect("ALL", "1", "2", "3")
			equal(t, r.subscriptions())
		}
	})
}

// hierarchy gives the rig a child with which it shares channels.
func (r *rig) hierarchy() *rig {
	child := newRig(r.t, r.net, "QM2")
	r.Connect(child.Broker)
	child.Connect(r.Broker)
	child.MQSC("ALTER QMGR PARENT(QM1)")
	r.idle()
	return child
}

func TestLocalKeepsToOneBroker(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		child := r.hierarchy()
		child.put(operator, control, "RegSub|Topic=#|QName=A", "RegSub|Topic=#|QName=B|RegOpt=Local")
		r.put(operator, stream, "Publish|Topic=a|PubOpt=Local|body=local", "Publish|Topic=a|PubOpt=RetainPub|body=1", "Publish|Topic=b|PubOpt=RetainPub|body=2")
		r.expect("ALL", "local", "1", "2")
		child.put(operator, stream, "Publish|Topic=c|body=3")
		child.expect("A", "1", "2", "3")
		child.expect("B", "3")

		r.put(operator, stream, "DeletePub|Topic=a", "DeletePub|Topic=b|DelOpt=Local")
		r.responses("ok", "ok", "ok", "ok", "ok")
		equal(t, r.retained())
		equal(t, child.retained(), "b")
		r.net.Cut(r.Broker, child.Broker)
		r.put(operator, stream, "DeletePub|Topic=b")
		time.Sleep(time.Minute)
		r.responses("warning 3008")
	})
}

func TestCommandFromAnotherBrokerHasItsSendersRightsHere(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		child := r.hierarchy()
		alice := child.user("alice", "QUEUE QM1 PUT")
		r.user("alice", "QUEUE QM2 PUT", "QUEUE A PUT")
		r.Authority.SetPolicy(auth.Policy{Access: auth.OpenToAccount})
		r.MQSC("ALTER TOPIC(PRICES) PUBSCOPE(QMGR)")
		texts := []string{"RegSub|Topic=prices|QName=A", "Publish|Topic=prices|body=1"}
		child.put(alice, control+"@QM1", texts...)
		child.responses("error 2035", "error 2035")

		r.grant(alice, "TOPIC PRICES PUB,SUB")
		child.put(alice, control+"@QM1", texts...)
		child.responses("ok", "ok")
		equal(t, []string{child.expect("A", "1")[0].User}, "alice")
		r.expect("A")
		child.put(alice, control+"@QM1", "DeregSub|Topic=prices|QName=A")
		child.responses("ok")
		equal(t, r.subscriptions())
	})
}

// An eagerTracer traces every message.
type eagerTracer struct{ trace.Tracer }

func (eagerTracer) Sample(m *sdk.Message, _ string) (context.Context, []attribute.KeyValue) {
	return tracing.Extract(context.Background(), m), nil
}

func TestPublicationContinuesThePutsTrace(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.stopServing()
		r.Stop()
		spans := tracetest.NewSpanRecorder()
		tracer := eagerTracer{sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test")}
		b, authority, err := auth.Open(t.Context(), broker.Options{Store: r.Store, Network: routing.New, Tracer: tracer}, nil)
		r.must(err)
		r.QueueManager = b
		r.service = queued.Start(queued.Options{Broker: b, Authority: authority, Log: slog.New(slog.DiscardHandler)})
		r.put(operator, stream, "Publish|Topic=a")
		r.QueueManager = nil
		r.must(b.Close(t.Context()))

		byName := map[string]sdktrace.ReadOnlySpan{}
		for _, span := range spans.Ended() {
			byName[span.Name()] = span
		}
		for child, parent := range map[string]string{"deliver " + stream: "put " + stream, "publish a": "deliver " + stream, "put REPLY": "deliver " + stream} {
			if byName[child] == nil || byName[parent] == nil || byName[child].Parent().SpanID() != byName[parent].SpanContext().SpanID() {
				t.Errorf("span %q is no child of %q", child, parent)
			}
		}
	})
}

func BenchmarkPublish(b *testing.B) {
	n := networktest.New(b).Start("QM1", fmt.Sprintf("ALTER QLOCAL(%s) MAXDEPTH(999999999)\nDEFINE SUB(S) TOPICSTR('a')", stream))
	sends := slices.Repeat([]sdk.Send{{Queue: stream, Message: command("Publish|Topic=a|reply=|body=" + strings.Repeat("x", 256))}}, b.N)
	for some := range slices.Chunk(sends, 1000) {
		n.Send(some...)
	}
	b.ReportAllocs()
	b.ResetTimer()
	defer queued.Start(queued.Options{Broker: n.QueueManager, Authority: n.Authority, Command: n.Admin.Run, Log: slog.Default()}).Close(b.Context())
	networktest.Eventually(b, "the stream is empty", func() bool { return n.Depth(stream) == 0 })
}
