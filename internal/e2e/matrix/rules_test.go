package matrix_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

// publication is persistent, so that every protocol waits for the broker's answer, and at one priority, so that order holds.
func publication(topic, body string, properties map[string]any) sdk.Message {
	return sdk.Message{Topic: topic, Body: []byte(body), ContentType: "application/json", Properties: properties, Persistent: true}
}

func TestSelectors(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{})
	standard := w.subscribers(source{topic: "fruit", selector: "kg > 5 AND rush AND price < 0.5 AND kind = 'Gala'"})
	extended := w.subscribers(source{topic: "fruit", selector: `body.n >= 3 && props.kind == "Gala"`})
	for _, from := range w.everyone(login{}) {
		for i, kg := range []any{int64(5), "7", int64(7), int64(5)} {
			body := fmt.Sprintf(`{"n": %d}`, i+1)
			w.accepted(from, from.send("", publication("fruit", body, map[string]any{"kg": kg, "rush": true, "price": 0.4, "kind": "Gala"})))
		}
		for _, to := range standard {
			w.receives(to, `{"n": 3}`)
		}
		for _, to := range extended {
			w.receives(to, `{"n": 3}`)
			w.receives(to, `{"n": 4}`)
		}
		w.refused(from, from.subscribe(source{topic: "fruit", selector: "kg >"}), sdk.ReasonSelectorSyntax, "column")
	}
}

func TestTheCatchAllGetsOnlyWhatNobodyElseWanted(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{})
	apples := w.subscribers(source{topic: "fruit/apples", selector: "kg > 5"})
	rest := w.subscribers(source{topic: "fruit/#", level: new(0)})
	for _, from := range w.everyone(login{}) {
		w.accepted(from, from.send("", publication("fruit/apples", "wanted", map[string]any{"kg": int64(7)})))
		w.accepted(from, from.send("", publication("fruit/apples", "too light", map[string]any{"kg": int64(3)})))
		w.accepted(from, from.send("", publication("fruit/quince", "unheard of", nil)))
		for _, to := range apples {
			w.receives(to, "wanted")
		}
		for _, to := range rest {
			w.receives(to, "too light")
			w.receives(to, "unheard of")
		}
	}
}

func TestACopyThatIsRefusedIsDeadLettered(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{MQSC: `
		DEFINE QLOCAL(FULL) MAXDEPTH(0)
		DEFINE SUB(S) TOPICSTR('orders/#') DEST(FULL)
		DEFINE TOPIC(STRICT) TOPICSTR('orders/strict') USEDLQ(NO)`})
	senders := w.everyone(login{})
	for _, to := range w.everyone(login{}, "queues") {
		queue := "DEAD." + strings.ToUpper(to.listener)
		w.MQSC("DEFINE QLOCAL(" + queue + ")\nALTER QMGR DEADQ(" + queue + ")")
		w.accepted(to, to.subscribe(source{queue: queue}))
		for _, from := range senders {
			w.refused(from, from.send("", publication("orders/strict", "refused", nil)), sdk.ReasonPublicationFailure, "FULL")
			w.accepted(from, from.send("", publication("orders/new", from.listener, nil)))
			m := w.receives(to, from.listener)
			if letter := valueOf(m.DeadLetter); letter.Reason != sdk.ReasonQueueFull || letter.Queue != "FULL" || m.Topic != "orders/new" {
				t.Errorf("%s to %s: got the dead letter %+v from topic %q", from.listener, to.listener, letter, m.Topic)
			}
		}
	}
}

func TestAMessageThatCrashesItsSubscriberIsDeadLettered(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{MQSC: `
		DEFINE QLOCAL(DEAD)
		ALTER QMGR DEADQ(DEAD)
		DEFINE QMODEL(ONCE) DEFTYPE(PERMDYN) BOTHRESH(1)
		DEFINE TOPIC(JOBS) TOPICSTR('jobs') MDURMDL(ONCE) MNDURMDL(ONCE)`})
	operator := w.everyone(login{})[0]
	w.accepted(operator, operator.subscribe(source{queue: "DEAD"}))
	for _, p := range w.everyone(login{}) {
		topic := "jobs/" + p.listener
		w.accepted(p, p.subscribe(source{topic: topic}))
		w.accepted(operator, operator.send("", publication(topic, topic, nil)))
		w.receives(p, topic)
		p.vanish()
		if letter := valueOf(w.receives(operator, topic).DeadLetter); letter.Reason != sdk.ReasonBackoutThreshold {
			t.Errorf("%s: got the dead letter %+v", p.listener, letter)
		}
	}
}

func TestARefusedRight(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{MQSC: "DEFINE TOPIC(OPEN) TOPICSTR('open')\nDEFINE QLOCAL(CLOSED)"})
	ann := login{user: "ann", password: "correct horse"}
	if added := w.CLI(ann.password+"\n", "user", "add", ann.user); added.Status != 0 {
		t.Fatal(added.Stderr)
	}
	admin := login{user: "admin", password: "battery staple"}
	if added := w.CLI(admin.password+"\n", "user", "add", admin.user, "--group", "mqm"); added.Status != 0 {
		t.Fatal(added.Stderr)
	}
	w.MQSC(`
		SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHADD(CONNECT)
		SET AUTHREC PROFILE(OPEN) OBJTYPE(TOPIC) PRINCIPAL('ann') AUTHADD(PUB, SUB)`)
	watcher := w.everyone(admin)[0]
	w.accepted(watcher, watcher.subscribe(source{topic: "#"}))

	for _, p := range w.everyone(ann) {
		w.refused(p, p.send("", publication("closed", "refused", nil)), sdk.ReasonNotAuthorized, "PUB")
		w.refused(p, p.subscribe(source{topic: "closed"}), sdk.ReasonNotAuthorized, "SUB")
		topic := "open/" + p.listener
		w.accepted(p, p.subscribe(source{topic: topic}))
		w.accepted(p, p.send("", publication(topic, "allowed", nil)))
		w.receives(p, "allowed")
		if m := w.receives(watcher, "allowed"); m.User != ann.user {
			t.Errorf("%s: the message is from %q", p.listener, m.User)
		}
	}
	for _, p := range w.everyone(ann, "queues") {
		w.refused(p, p.send("CLOSED", publication("", "refused", nil)), sdk.ReasonNotAuthorized, "PUT")
		w.refused(p, p.subscribe(source{queue: "CLOSED"}), sdk.ReasonNotAuthorized, "GET")
	}
}
