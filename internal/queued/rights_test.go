package queued_test

import (
	"testing"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
)

func TestPublishingTakesPubWhenTheCommandIsRead(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice := r.user("alice", "TOPIC PRICES PUB", "QUEUE REPLY PUT")
		r.MQSC("ALTER QMGR PSMODE(COMPAT)")
		r.put(alice, stream, "Publish|Topic=prices|body=1")
		r.MQSC(`SET AUTHREC PROFILE(PRICES) OBJTYPE(TOPIC) PRINCIPAL('alice') AUTHRMV(PUB)
			ALTER QMGR PSMODE(ENABLED)`)
		r.idle()
		r.responses("error 2035")
		r.expect("ALL")

		// A dead letter keeps its sender, whoever replays it.
		replay := func() {
			r.MQSC("MOVE QLOCAL(DEAD) TOQLOCAL(" + stream + ")")
			r.idle()
		}
		replay()
		r.responses("error 2035")
		r.grant(alice, "TOPIC PRICES PUB")
		replay()
		r.responses("ok")
		if p := r.expect("ALL", "1")[0]; p.User != "alice" || len(p.Properties) > 0 || p.DeadLetter != nil {
			t.Errorf("the publication is %+v", p)
		}
	})
}

func TestRegisteringTakesSubAndPut(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig, regOpt string) {
		alice := r.user("alice", "TOPIC PRICES SUB", "QUEUE REPLY PUT", "QUEUE A PUT")
		r.ask(alice, "RegSub|Topic=#|QName=A"+regOpt, "error 2035")
		r.ask(alice, "RegSub|Topic=prices/#|QName=B"+regOpt, "error 2035")
		equal(t, r.subscriptions())
		r.ask(alice, "RegSub|Topic=prices/#|Topic2=secret|QName=A"+regOpt, "warning 2035")
		r.ask(alice, "RegSub|Topic=prices|QName=A|SubName=s"+regOpt, "ok")
		r.ask(alice, "RegSub|Topic=prices|QName=B|SubName=s"+regOpt, "error 2035")

		r.MQSC("SET AUTHREC PROFILE(PRICES) OBJTYPE(TOPIC) PRINCIPAL('alice') AUTHRMV(SUB)")
		r.ask(alice, "ReqUpdate|SubName=s", "error 2035")
		r.ask(alice, "DeregSub|QName=A|RegOpt=DeregAll", "ok")
		equal(t, r.subscriptions())
	})
}

func TestOneUserCannotTouchAnothersSubscription(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		alice, bob := r.user("alice", "TOPIC PRICES PUB,SUB", "QUEUE ** PUT"), r.user("bob", "TOPIC PRICES PUB,SUB", "QUEUE ** PUT")
		r.publish("prices/a", "old", true)
		r.put(alice, control, "RegSub|Topic=prices/a|QName=A|RegOpt=NewPubsOnly", "RegSub|Topic=prices/b|QName=A|SubName=s")
		r.responses("ok", "ok")
		for _, text := range []string{
			"DeregSub|Topic=prices/a|QName=A", "DeregSub|Topic=prices/a|QName=A|RegOpt=VariableUserId", "DeregSub|SubName=s",
			"RegSub|Topic=prices/a|QName=A|RegOpt=PubOnReqOnly", "RegSub|Topic=prices/b|QName=B|SubName=s", "ReqUpdate|Topic=prices/a|QName=A",
		} {
			r.ask(bob, text, "error 3151")
		}
		r.ask(bob, "DeregSub|QName=A|RegOpt=DeregAll VariableUserId", "error 3073")
		r.ask(bob, "Publish|Topic=prices/a|Topic2=prices/b|QName=A|PubOpt=OtherSubsOnly|body=1", "ok")
		r.expect("A", "1", "1")

		// Its owner can allow that, to users who have the rights.
		r.ask(alice, "RegSub|Topic=prices/a|QName=A|RegOpt=VariableUserId", "ok")
		r.ask(r.user("eve", "QUEUE REPLY PUT"), "DeregSub|Topic=prices/a|QName=A|RegOpt=VariableUserId", "error 2035")
		r.ask(bob, "DeregSub|Topic=prices/a|QName=A", "error 3151")
		r.ask(bob, "DeregSub|Topic=prices/a|QName=A|RegOpt=VariableUserId", "ok")
		equal(t, r.subscriptions(), "queued:s")
	})
}

func TestResponseTakesPutOnTheReplyQueue(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC("ALTER QMGR PSNPRES(KEEP)")
		r.put(r.user("alice", "TOPIC PRICES PUB"), stream, "Publish|Topic=prices|body=1", "Publish|Topic=secret|body=2")
		r.responses()
		r.expect("ALL", "1")
		r.expect("DEAD", "2")
		r.logged("a response was discarded", 2)
	})
}

func TestCommandWithoutASignatureHasNoRights(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.MQSC("ALTER QLOCAL(A) STREAMQ(" + stream + ")")
		r.put(operator, "A", "Publish|Topic=prices|body=copy")

		claimed := command("Publish|Topic=prices|body=claimed")
		rights.Sender{Principal: operator}.Sign(&claimed)
		if claimed.Annotations[format.SenderAnnotation] == nil {
			t.Fatal("the message claims nothing")
		}
		r.enqueue(r.user("eve"), stream, claimed)
		r.idle()

		r.MQSC("ALTER QMGR PSMODE(COMPAT)")
		r.put(rights.Principal{Unrestricted: true, Anonymous: true}, stream, "Publish|Topic=prices|body=anonymous")
		r.Authority.SetPolicy(auth.Policy{Access: auth.OpenToAccount})
		r.MQSC("ALTER QMGR PSMODE(ENABLED)")
		r.idle()

		r.expect("DEAD", "copy", "claimed", "anonymous")
		r.expect("ALL")
		r.responses()
		r.logged("the command has no rights", 2)
	})
}
