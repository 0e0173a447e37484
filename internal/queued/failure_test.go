package queued_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func TestBadCommandIsAnsweredAndDeadLetteredAndBlocksNothing(t *testing.T) {
	const sub = "RegSub|Topic=a|QName=A"
	tooMany := "Publish|Topic=1"
	for n := 2; n <= 101; n++ {
		tooMany += fmt.Sprintf("|Topic%d=%[1]d", n)
	}
	type failure struct {
		text   string
		reason int
		names  string
	}
	failures := []failure{
		{"RegPub|Topic=a", 2336, `"RegPub"`},
		{"publish|Topic=a", 2336, "Publish"},
		{"Publish", 2339, "Topic"},
		{"RegSub|SubName=s", 2339, "Topic"},
		{"Publish|Topic=", 3072, "empty"},
		{"Publish|Topic=a/+", 3072, "wildcard"},
		{"Publish|Topic=" + strings.Repeat("x", 10_241), 3072, "10240"},
		{tooMany, 3072, "100"},
		{"Publish|Topic=a|Topic2=a", 2338, "twice"},
		{"Publish|Topic=a|Topic3=b", 2337, `"Topic3"`},
		{"Publish|Topic=a|+psc_Topic=b", 2338, "psc_Topic"},
		{"Publish|Topic=a|Filter=n = 1", 2337, `"Filter"`},
		{"Publish|Topic=a|SeqNum=1", 2337, `"SeqNum"`},
		{"Publish|Topic=a|PubTime=2027-01-01", 2337, `"PubTime"`},
		{"Publish|Topic=a|PubOpt=RetainPub IsRetainedPub", 3084, `"IsRetainedPub"`},
		{"Publish|Topic=$SYS/MQ/x", 2598, "$SYS/MQ"},
		{"DeletePub|Topic=a|DelOpt=Global", 3087, `"Global"`},
		{"ReqUpdate|Topic=a|Topic2=b", 2338, "one Topic"},
		{"DeregSub|RegOpt=DeregAll FullResp", 3083, "FullResp"},
		{"DeregSub|Topic=a|RegOpt=LeaveOnly", 3083, `"LeaveOnly"`},
		{sub + "|SubIdentity=me", 2337, `"SubIdentity"`},
		{sub + "|Topic2=b|SubName=s", 2338, "SubName"},
		{sub + "|SubName=" + strings.Repeat("x", 10_240), 3153, "SubName"},
		{sub + "|SubUserData=" + strings.Repeat("x", 10_241), 2337, "SubUserData"},
		{sub + "|Filter=sql92: n =", 3150, ""},
		{sub + "|Filter=sql92: n =|RegOpt=Local", 3150, ""},
		{sub + "|RegOpt=CorrelAsId", 3080, "CorrelAsId"},
		{sub + "|RegOpt=CorrelAsId|correl=" + strings.Repeat("x", 25), 3080, "24"},
		{sub + "|QMgrName=no such", 3074, `"no such"`},
		{sub + "|QMgrName=FAR", 2087, "FAR"},
		{"RegSub|Topic=a|QName=A@QM1", 3076, `"A@QM1"`},
		{"RegSub|Topic=a|QName=NONE", 2085, "NONE"},
		{"RegSub|Topic=a|QName=AMQ." + strings.Repeat("A", 26), 2522, "temporary"},
	}
	for _, option := range strings.Fields("AddName JoinExcl JoinShared NonPers Pers PersAsQueue DeregAll") {
		failures = append(failures, failure{sub + "|RegOpt=" + option, 3083, `"` + option + `"`})
	}
	run(t, func(t *testing.T, r *rig) {
		for _, f := range failures {
			r.put(operator, stream, f.text+"|body=bad", "Publish|Topic=a|body=good")
			text := r.responses(fmt.Sprint("error ", f.reason), "ok")[0].Properties["pscr.Response.Text"].(string)
			if !strings.Contains(text, f.names) || strings.Contains(text, "MQRC_UNKNOWN ") || strings.Contains(text, "none was sent") {
				t.Errorf("%.60s is refused with %s", f.text, text)
			}
			r.expect("ALL", "good")
			letter := r.expect("DEAD", "bad")[0]
			r.status(stream, fmt.Sprintf("LASTERR=message %s: %s", letter.ID, text))
			r.logged(fmt.Sprintf(`message_id=%s user="" reason=%d`, letter.ID, f.reason), 1)
		}
		equal(t, r.subscriptions())
		r.status(stream, fmt.Sprint("FAILED=", len(failures)), fmt.Sprint("COMMANDS=", len(failures)))

		number := command("Publish")
		number.Properties["psc.Topic"] = int64(1)
		r.enqueue(operator, stream, number, sdk.Message{ReplyTo: number.ReplyTo}, command("RegSub|Topic=a|reply="))
		r.idle()
		r.responses("error 2337")
		r.expect("DEAD", "", "", "")
		r.logged("has no property psc.Command", 1)
		r.logged("needs a QName or a reply queue", 1)
	})
}

func TestResponseOnAStreamIsNoCommand(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.put(operator, stream, "Wrong|body=bad|reply="+stream)
		r.expect("DEAD", "bad", "")
		r.expect(stream)
	})
}

func TestWithoutADeadLetterQueueNothingPersistentIsLost(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC("ALTER QMGR DEADQ(' ')")
		r.Put(stream, "old 1", "old 2")
		r.put(operator, stream, "Wrong|body=returned|+kind=Gala", "Wrong|body=unanswered|reply=", "Wrong|body=discarded|volatile")
		if m := r.responses("error 2336", "error 2336")[0]; string(m.Body) != "returned" || m.Properties["kind"] != "Gala" {
			t.Errorf("the response is %+v", m)
		}
		r.MQSC("ALTER QMGR PSNPMSG(KEEP)")
		r.put(operator, stream, "Wrong|body=kept|volatile|reply=")
		for range 5 {
			r.put(operator, stream, "Publish|Topic=a|body=good|reply=")
			r.expect("ALL", "good")
		}
		r.status(stream, "STATUS=ACTIVE", "LEFT=4", "CURDEPTH=4", "FAILED=6")
		r.logged("left on its queue", 4)
		for _, m := range r.Get(sdk.Source{Queue: stream, Browse: true}, 4) {
			if m.Redelivered {
				t.Errorf("%q has been marked", m.Body)
			}
		}

		r.MQSC("ALTER QLOCAL(DEAD) MAXDEPTH(3)\nALTER QMGR DEADQ(DEAD)")
		r.idle()
		r.expect("DEAD", "old 1", "old 2", "unanswered")
		r.idle()
		r.expect("DEAD", "kept")
		r.responses()
		r.status(stream, "LEFT=0", "CURDEPTH=0")
	})
}

func TestBackoutQueueComesFirstUnlessItIsAStream(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC(fmt.Sprintf("ALTER QLOCAL(%s) BOQNAME(B)", stream))
		r.put(operator, stream, "Wrong|body=1|reply=")
		r.expect("B", "1")
		r.MQSC(fmt.Sprintf("ALTER QLOCAL(%s) BOQNAME(%s)\nALTER QLOCAL(%[2]s) BOQNAME(%[1]s)", stream, control))
		r.put(operator, stream, "Wrong|body=2|reply=")
		r.status(stream, "LEFT=1", "FAILED=2")
	})
}

// fullSubscriber makes publications on "prices" fail until A is emptied.
const fullSubscriber = `ALTER TOPIC(PRICES) USEDLQ(NO)
	ALTER QLOCAL(A) MAXDEPTH(1)
	DEFINE SUB(SLOW) TOPICSTR('prices') DEST(A)`

func TestFailingPublicationIsRetriedPSRTYCNTTimes(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC(fullSubscriber)
		r.Put("A", "full")
		for _, retries := range []uint64{0, 5} {
			r.MQSC(fmt.Sprintf("ALTER QMGR PSRTYCNT(%d)", retries))
			before := r.QueueManager.Status().Counts.Refused[sdk.ReasonPublicationFailure]
			r.put(operator, stream, "Publish|Topic=prices|body=1", "Publish|Topic=other|body=2")
			equal(t, []uint64{r.QueueManager.Status().Counts.Refused[sdk.ReasonPublicationFailure] - before}, retries+1)
			r.responses("error 2502", "ok")
			r.expect("DEAD", "1")
			r.expect("ALL", "2")
		}

		r.enqueue(operator, stream, commands("Publish|Topic=prices|body=1", "Publish|Topic=other|body=2")...)
		time.Sleep(300 * time.Millisecond)
		r.status(stream, "STATUS=RETRYING", "DETAIL=MQRC_PUBLICATION_FAILURE")
		r.expect("A", "full")
		r.idle()
		r.responses("ok", "ok")
		r.expect("ALL", "1", "2")
	})
}

func TestPublicationWithNowhereToGoHoldsUpOnlyItsSender(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC(fullSubscriber + "\nALTER QMGR DEADQ(' ')")
		alice, bob := r.user("alice", "TOPIC PRICES PUB"), r.user("bob", "TOPIC PRICES PUB")
		// The first is still on its way to the disk when the second is refused, and the third must not pass that.
		r.restartOn(&recordingStore{Store: r.Store})
		r.put(alice, stream, "Publish|Topic=prices|body=1|reply=", "Publish|Topic=prices|body=2|reply=", "Publish|Topic=prices/x|body=3|reply=")
		r.put(bob, stream, "Publish|Topic=prices/x|body=bob|reply=")
		r.expect("ALL", "1", "bob")
		r.status(stream, "STATUS=RETRYING", "CURDEPTH=2", "FAILED=0")
		r.logged("a publication keeps failing", 1)
		r.expect("A", "1")
		r.idle()
		r.expect("ALL", "2", "3")
		r.status(stream, "STATUS=ACTIVE", "CURDEPTH=0")

		r.put(alice, stream, "Publish|Topic=prices|body=cleared|reply=")
		r.MQSC("CLEAR QLOCAL(" + stream + ")")
		r.expect("A", "2")
		r.idle()
		r.expect("ALL")
	})
}

func TestPublicationOutlastsAFullStore(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		store := &recordingStore{Store: r.Store}
		r.restartOn(store)
		r.MQSC("ALTER QMGR PSMODE(COMPAT) PSRTYCNT(0)")
		r.put(operator, stream, "Publish|Topic=a|body=1")
		store.full.Store(true)
		r.MQSC("ALTER QMGR PSMODE(ENABLED)")
		r.idle()
		r.status(stream, "STATUS=RETRYING", "DETAIL=MQRC_STORAGE_MEDIUM_FULL", "FAILED=0")
		store.full.Store(false)
		r.idle()
		r.responses("ok")
		r.expect("ALL", "1")
	})
}

func TestPSNPRESSaysWhatBecomesOfARefusedResponse(t *testing.T) {
	for _, c := range []struct{ policy, deadLetters, persistence, fate string }{
		{"NORMAL", "DEAD", "|volatile", "dead"}, {"NORMAL", "' '", "|volatile", "discarded"},
		{"SAFE", "DEAD", "|volatile", "dead"}, {"SAFE", "' '", "", "waits"},
		{"DISCARD", "DEAD", "|volatile", "discarded"}, {"DISCARD", "DEAD", "", "dead"},
		{"KEEP", "DEAD", "|volatile", "waits"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				r.ask(operator, "RegSub|Topic=b|QName=B", "ok")
				r.MQSC(fmt.Sprintf("ALTER QMGR PSNPRES(%s) DEADQ(%s)\nALTER QLOCAL(REPLY) MAXDEPTH(0)", c.policy, c.deadLetters))
				r.put(operator, stream, "Publish|Topic=a|body=1"+c.persistence)
				r.put(operator, control, "DeregSub|Topic=b|QName=B"+c.persistence)
				if c.fate == "waits" {
					r.expect("ALL")
					r.status(stream, "STATUS=RETRYING", "DETAIL=MQRC_Q_FULL (2053): a response waits")
				}
				r.MQSC("ALTER QLOCAL(REPLY) MAXDEPTH(9)")
				r.idle()
				r.expect("ALL", "1")
				equal(t, r.subscriptions())
				switch c.fate {
				case "waits":
					r.responses("ok", "ok")
				case "dead":
					letter := r.expect("DEAD", "", "")[0].Properties
					equal(t, []any{letter["pscr.Completion"], letter["pscr.ReplyTo"]}, "ok", "REPLY")
				default:
					r.logged("a response was discarded", 2)
				}
				r.responses()
				r.expect("DEAD")
			})
		})
	}
}
