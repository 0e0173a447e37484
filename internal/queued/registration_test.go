package queued_test

import (
	"strings"
	"testing"
	"time"
)

// bothWays runs a test with a subscription that Subscribe can make, and with one that takes MQSC.
func bothWays(t *testing.T, test func(t *testing.T, r *rig, regOpt string)) {
	for _, regOpt := range []string{"None", "Local"} {
		t.Run(regOpt, func(t *testing.T) { run(t, func(t *testing.T, r *rig) { test(t, r, "|RegOpt="+regOpt) }) })
	}
}

func TestSubscriberIsDurableUntilItDeregisters(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, regOpt string) {
		alice := r.user("alice", "TOPIC PRICES SUB", "QUEUE ** PUT")
		r.publish("prices/a", "old", true)
		const registration = "|Topic=prices/#|QName=A|Filter=body <> 'it''s not'"
		for range 2 {
			r.ask(alice, "RegSub"+registration+"|SubUserData=mine\nand 'yours'"+regOpt+" InformIfRet,PersAsPub", "ok")
		}
		r.restartOn(r.Store)
		r.publish("prices/b", "it's not", false)
		r.publish("prices/b", "new", false)
		copies := r.expect("A", "old", "new")
		if !copies[0].Retained || copies[1].Retained || copies[1].Properties["MQSubUserData"] != "mine\nand 'yours'" {
			t.Errorf("the copies are %+v and %+v", copies[0], copies[1])
		}
		if sub, _ := r.QueueManager.Subscription(r.subscriptions()[0]); sub.User != "alice" || sub.Admin || len(sub.Connections) > 0 {
			t.Errorf("the subscription is %+v", sub)
		}
		r.ask(alice, "DeregSub|Topic=prices/#|QName=A", "error 3073")
		r.ask(alice, "DeregSub"+registration, "ok")
		r.ask(alice, "DeregSub"+registration, "error 3073")
		equal(t, r.subscriptions())
	})
}

func TestNewPubsOnlyAndPubOnReqOnly(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, regOpt string) {
		r.publish("prices/a", "old", true)
		r.ask(operator, "RegSub|Topic=prices/#|QName=A"+regOpt+" NewPubsOnly", "ok")
		r.ask(operator, "RegSub|Topic=prices/#|Topic2=empty|QName=B"+regOpt+" PubOnReqOnly", "ok")
		r.publish("prices/b", "new", true)
		r.expect("A", "new")
		r.expect("B")
		r.ask(operator, "ReqUpdate|Topic=prices/#|QName=B", "ok")
		r.expect("B", "old", "new")
		r.ask(operator, "ReqUpdate|Topic=empty|QName=B", "error 3077")
		r.ask(operator, "ReqUpdate|Topic=other|QName=B", "error 3073")
		r.expect("A")
	})
}

func TestSubscriptionExpiresWithItsLatestRegistration(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, regOpt string) {
		for range 4 {
			m := command("RegSub|Topic=a|QName=A" + regOpt)
			m.ExpiresAt = time.Now().Add(time.Minute)
			r.enqueue(operator, control, m)
			time.Sleep(50 * time.Second)
			if len(r.subscriptions()) != 1 {
				t.Fatalf("the subscription has gone too soon\n%s", &r.log)
			}
		}
		time.Sleep(11 * time.Second)
		equal(t, r.subscriptions())
	})
}

func TestReplyQueueIsTheDefaultAndCorrelAsIdTellsSubscribersApart(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.ask(operator, "RegSub|Topic=a|RegOpt=CorrelAsId|correl=one", "ok")
		r.ask(operator, "RegSub|Topic=a|RegOpt=CorrelAsId|correl=two", "ok")
		r.ask(operator, "DeregSub|Topic=a|correl=one", "error 3073")
		r.ask(operator, "DeregSub|Topic=a|RegOpt=CorrelAsId|correl=one", "ok")
		r.publish("a", "1", false)
		equal(t, []string{string(r.expect("REPLY", "1")[0].CorrelationID)}, "two"+strings.Repeat("\x00", 21))
	})
}

func TestSubNameIdentifiesASubscriptionThatCanBeAltered(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.ask(operator, "RegSub|Topic=a|SubName=my 'sub'|QName=A|SubUserData=1", "ok")
		equal(t, r.subscriptions(), "queued:my 'sub'")
		r.ask(operator, "RegSub|Topic=b|SubName=my 'sub'|QName=A", "error 3152")
		r.ask(operator, "RegSub|Topic=a|SubName=another|QName=A", "error 3152")
		r.ask(operator, "RegSub|Topic=a|SubName=my 'sub'|QName=A|RegOpt=Local", "error 3083")
		full := r.ask(operator, "RegSub|Topic=a|SubName=my 'sub'|QName=B|SubUserData=2|RegOpt=NoAlter FullResp", "ok")
		equal(t, []any{full["pscr.Response.QName"], full["pscr.Response.SubUserData"], full["pscr.Response.SubName"]}, "A", "1", "my 'sub'")

		r.ask(operator, "RegSub|Topic=a|SubName=my 'sub'|QName=B", "ok")
		r.ask(operator, "RegSub|Topic=a|QName=B|SubUserData=3|RegOpt=VariableUserId", "ok")
		r.publish("a", "1", true)
		r.ask(operator, "ReqUpdate|SubName=my 'sub'", "ok")
		r.expect("A")
		equal(t, []any{r.expect("B", "1", "1")[0].Properties["MQSubUserData"]}, "3")

		r.ask(operator, "DeregSub|SubName=my 'sub'|Topic=b", "error 3073")
		full = r.ask(operator, "DeregSub|SubName=my 'sub'|RegOpt=FullResp", "ok")
		equal(t, []any{full["pscr.Response.Topic"], full["pscr.Response.QMgrName"], full["pscr.Response.RegOpt"]}, "a", "QM1", "VariableUserId")
		equal(t, r.subscriptions())
	})
}

func TestDeregAllRemovesWhatMatches(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC("ALTER NAMELIST(SYSTEM.QPUBSUB.SUBPOINT.NAMELIST) NAMES(PRICES)")
		r.put(operator, control, "RegSub|QName=A|Topic=a|Topic2=b|Topic3=c", "RegSub|QName=A|Topic=a|Filter=n = 1", "RegSub|QName=A|Topic=d|SubName=d",
			"RegSub|QName=A|Topic=a|SubPoint=prices", "RegSub|QName=B|Topic=a|SubName=b")
		r.responses("ok", "ok", "ok", "ok", "ok")
		for _, step := range []struct {
			text, response string
			left           int
		}{
			{"|RegOpt=DeregAll|SubPoint=prices", "ok", 6},
			{"|RegOpt=DeregAll|Topic=a", "ok", 4},
			{"|Topic=a|Topic2=b", "warning 3073", 3},
			{"|RegOpt=DeregAll", "ok", 1},
			{"|RegOpt=DeregAll", "error 3073", 1},
		} {
			r.ask(operator, "DeregSub|QName=A"+step.text, step.response)
			equal(t, []int{len(r.subscriptions())}, step.left)
		}
		equal(t, r.subscriptions(), "queued:b")
	})
}
