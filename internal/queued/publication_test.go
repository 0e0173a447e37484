package queued_test

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func TestPublicationHasItsSenderAndNoPscProperties(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice := r.user("alice", "TOPIC PRICES PUB", "QUEUE REPLY PUT")
		m := command("Publish|Topic=prices/apples|body=40|correl=order-1|+kind=Gala|+JMS_IBM_Report_PAN=1")
		m.ID, m.Priority, m.Type, m.ExpiresAt = []byte("first"), 7, "price", time.Now().Add(time.Hour)
		r.enqueue(alice, stream, m)
		r.idle()

		p := r.expect("ALL", "40")[0]
		if p.Topic != "prices/apples" || p.User != "alice" || p.Application != "till" || !p.Persistent || p.Priority != 7 || p.Type != "price" ||
			string(p.CorrelationID) != "order-1" || !p.ExpiresAt.Equal(m.ExpiresAt) || p.ReplyTo != (sdk.Address{}) || len(p.Annotations) > 0 ||
			!maps.Equal(p.Properties, map[string]any{"kind": "Gala"}) {
			t.Errorf("the publication is %+v", p)
		}
		response := r.responses("ok")[0]
		if string(response.CorrelationID) != "first" || !response.Persistent || response.Priority != 7 || !response.ExpiresAt.Equal(m.ExpiresAt) ||
			len(response.Body) > 0 || !maps.Equal(response.Properties, map[string]any{"pscr.Completion": "ok", "JMS_IBM_MsgType": int64(2)}) {
			t.Errorf("the response is %+v", response)
		}
		equal(t, r.retained())
		r.status(stream, "STATUS=ACTIVE", "COMMANDS=1", "FAILED=0", "CURDEPTH=0")
	})
}

func TestUnderscoresStandForDots(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		m := command("|body=1")
		m.Properties = map[string]any{"psc_Command": "Publish", "psc_Topic": "a", "psc.PubOpt": "RetainPub"}
		bad := command("")
		bad.Properties = map[string]any{"psc_Command": "Publish", "psc_Topic": "a/#"}
		r.enqueue(operator, stream, m, bad)
		r.idle()
		if p := r.expect("ALL", "1")[0]; len(p.Properties) > 0 {
			t.Errorf("the publication has %v", p.Properties)
		}
		equal(t, r.retained(), "a")
		responses := r.take("REPLY")
		if p := responses[1].Properties; responses[0].Properties["pscr_Completion"] != "ok" || p["pscr_Completion"] != "error" ||
			p["pscr_Response_Reason"] != int64(3072) || p["psc_Topic"] != "a/#" || p["pscr_Command"] != "Publish" || p["psc_Command"] != nil {
			t.Errorf("the responses have %v and %v", responses[0].Properties, p)
		}
	})
}

func TestSeveralTopicsWarnOfThoseThatTheSenderMayNotUse(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice := r.user("alice", "TOPIC PRICES PUB", "QUEUE REPLY PUT")
		r.ask(alice, "Publish|Topic=prices/a|Topic2=secret|Topic3=prices/b|body=1", "warning 2035")
		copies := r.expect("ALL", "1", "1")
		equal(t, []string{copies[0].Topic, copies[1].Topic}, "prices/a", "prices/b")
		r.expect("DEAD")
		r.ask(alice, "Publish|Topic=secret|Topic2=other|body=2", "error 2035")
		r.expect("DEAD", "2")
		r.expect("ALL")
	})
}

func TestOtherSubsOnlySkipsThePublishersOwn(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice := r.user("alice", "TOPIC PRICES PUB,SUB", "QUEUE ** PUT")
		r.put(alice, control, "RegSub|Topic=prices/#|QName=A", "RegSub|Topic=prices/+|QName=A|SubName=second", "RegSub|Topic=prices/#|QName=B",
			"RegSub|Topic=prices/#|QName=B|RegOpt=CorrelAsId|correl=mine")
		r.put(alice, stream, "Publish|Topic=prices/a|PubOpt=OtherSubsOnly|QName=A|body=1",
			"Publish|Topic=prices/a|PubOpt=OtherSubsOnly CorrelAsId|QName=B|correl=mine|body=2", "Publish|Topic=prices/a|QName=A|body=3")
		r.responses("ok", "ok", "ok", "ok", "ok", "ok", "ok")
		r.expect("A", "2", "2", "3", "3")
		r.expect("B", "1", "1", "2", "3", "3")
		r.expect("ALL", "1", "2", "3")
	})
}

func TestDeletePubRemovesRetainedPublicationsAndPublishesNothing(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice := r.user("alice", "TOPIC PRICES PUB", "QUEUE REPLY PUT")
		for _, topic := range []string{"prices/a", "prices/b/1", "prices/b/2", "prices/it's", "secret"} {
			r.ask(operator, "Publish|PubOpt=RetainPub|Topic="+topic, "ok")
		}
		r.take("ALL")
		r.ask(alice, "DeletePub|Topic=#", "error 2035")
		r.ask(alice, "DeletePub|Topic=prices/b/+|DelOpt=None", "ok")
		equal(t, r.retained(), "prices/a", "prices/it's", "secret")
		r.ask(alice, "DeletePub|Topic=secret|Topic2=prices/it's|DelOpt=Local", "warning 2035")
		r.ask(alice, "DeletePub|Topic=prices/none", "ok")
		equal(t, r.retained(), "prices/a", "secret")
		r.expect("ALL")
	})
}

func TestStreamsAndSubscriptionPointsFollowTheNamelists(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC("DEFINE QLOCAL(SPORT)")
		r.put(operator, "SPORT", "Publish|Topic=results|body=1")
		warnings := r.TryMQSC("ALTER NAMELIST(SYSTEM.QPUBSUB.QUEUE.NAMELIST) NAMES(SYSTEM.BROKER.DEFAULT.STREAM, SPORT)")[0].Warnings
		equal(t, warnings, "NAMES has 'SPORT', but the topic object of that name does not exist yet")
		r.idle()
		r.status("SPORT", "STATUS=ERROR", "CURDEPTH=1", "DETAIL=stream SPORT has no topic object")
		r.MQSC("DEFINE TOPIC(SPORT) TOPICSTR('Sport')")
		r.idle()
		equal(t, []string{r.expect("ALL", "1")[0].Topic}, "Sport/results")
		r.status("SPORT", "STATUS=ACTIVE", "TOPICSTR=Sport")

		r.put(operator, "SPORT", "RegSub|Topic=#|QName=A", "Publish|Topic=news|body=2", "Publish|Topic=a|SubPoint=prices")
		r.put(operator, stream, "Publish|Topic=news|body=3", "Publish|Topic=a|SubPoint=prices")
		r.responses("ok", "ok", "ok", "error 3309", "ok", "error 3309")
		r.expect("A", "2")

		r.MQSC(`ALTER NAMELIST(SYSTEM.QPUBSUB.SUBPOINT.NAMELIST) NAMES(PRICES)
			ALTER NAMELIST(SYSTEM.QPUBSUB.QUEUE.NAMELIST) NAMES(SYSTEM.BROKER.DEFAULT.STREAM)`)
		r.ask(operator, "RegSub|Topic=+|SubPoint=prices|QName=B", "ok")
		r.put(operator, stream, "Publish|Topic=a|SubPoint=prices|body=4", "Publish|Topic=a|body=5")
		equal(t, []string{r.expect("B", "4")[0].Topic}, "prices/a")
		r.put(operator, "SPORT", "Publish|Topic=news|body=6")
		r.expect("SPORT", "6")
	})
}

func TestPublicationsKeepTheirOrderAndShareCommits(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const count = 1000
		store := &recordingStore{Store: r.Store}
		r.restartOn(store)
		r.MQSC("ALTER QMGR PSMODE(COMPAT)")
		var bodies []string
		for i := range count / 10 {
			who := r.user(fmt.Sprint("user", i), "TOPIC PRICES PUB", "QUEUE REPLY PUT")
			var texts []string
			for range 10 {
				bodies = append(bodies, strconv.Itoa(len(bodies)))
				texts = append(texts, "Publish|Topic=prices/a|body="+bodies[len(bodies)-1])
			}
			r.enqueue(who, stream, commands(texts...)...)
		}
		before := len(store.commits())
		r.MQSC("ALTER QMGR PSMODE(ENABLED)")
		r.idle()
		if commits := len(store.commits()) - before; commits > count/20 {
			t.Errorf("%d publications took %d commits", count, commits)
		}
		r.expect("ALL", bodies...)
		r.responses(strings.Fields(strings.Repeat("ok ", count))...)
	})
}

func TestReportOptionsChooseTheResponses(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice := r.user("alice", "TOPIC PRICES PUB", "QUEUE REPLY PUT")
		for options, want := range map[string][]string{
			"|+JMS_IBM_MsgType=8":                          nil,
			"|+JMS_IBM_Report_PAN=1":                       {"ok", "warning 2035"},
			"|+JMS_IBM_Report_NAN=2":                       {"warning 2035", "error 2035"},
			"|+JMS_IBM_MsgType=1|+JMS_IBM_Report_NAN=2":    {"ok", "warning 2035", "error 2035"},
			"|+JMS_IBM_Report_Pass_Correl_ID=64|correl=me": {"ok", "warning 2035", "error 2035"},
		} {
			r.put(alice, stream, "Publish|Topic=prices"+options, "Publish|Topic=prices|Topic2=x"+options, "Publish|Topic=x"+options)
			for _, m := range r.responses(want...) {
				if passed := string(m.CorrelationID) == "me"; passed != strings.Contains(options, "Pass") {
					t.Errorf("with %s the correlation id is %q", options, m.CorrelationID)
				}
			}
		}
	})
}
