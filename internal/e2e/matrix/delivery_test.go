package matrix_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

// These tests give numbers as text, as a sender does who does not know of typed names.

func TestEveryProtocolStartsInThePast(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{Mode: brokertest.Process, MQSC: "DEFINE TOPIC(ORDERS) TOPICSTR('orders') HISTORY(3600)"})
	senders := w.everyone(login{})
	for _, from := range senders {
		w.accepted(from, from.send("", publication("orders/eu", "unwanted", nil)))
		w.accepted(from, from.send("", publication("orders/eu", from.listener, map[string]any{"rush": true})))
	}
	anHourAgo := time.Now().Add(-time.Hour).In(time.FixedZone("", 3600)).Format(time.RFC3339)
	past := append(w.subscribers(source{topic: "orders/#", selector: "rush", since: "10m"}), w.subscribers(source{topic: "orders/#", selector: "rush", since: anHourAgo})...)
	w.accepted(senders[0], senders[0].send("", publication("orders/us", "live", map[string]any{"rush": true})))
	for _, to := range past {
		for _, from := range senders {
			w.receives(to, from.listener)
		}
		w.receives(to, "live")
	}
	for _, p := range senders {
		w.refused(p, p.subscribe(source{topic: "prices", since: "10m"}), sdk.ReasonOptionsError, "no history")
	}
}

func TestEveryProtocolSendsAgainWithoutDuplicates(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{})
	subscribers := w.subscribers(source{topic: "pay"})
	senders := w.everyone(login{})
	for _, from := range senders {
		m := publication("pay", from.listener, map[string]any{"_AMQ_DUPL_ID": from.listener})
		w.accepted(from, from.send("", m))
		for _, again := range senders {
			w.accepted(again, again.send("", m))
		}
	}
	w.accepted(senders[0], senders[0].send("", publication("pay", "end", nil)))
	for _, to := range subscribers {
		for _, from := range senders {
			w.receives(to, from.listener)
		}
		w.receives(to, "end")
	}
}

func TestEveryProtocolRetainsByProperty(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{})
	interceptors := w.subscribers(source{topic: "checked", level: new(9)})
	for _, from := range w.everyone(login{}) {
		asking := map[string]any{"JMS_IBM_Retain": "1"}
		w.accepted(from, from.send("", publication("checked", from.listener, asking)))
		for _, to := range interceptors {
			compare(t, from, to, publication("checked", from.listener, map[string]any{"JMS_IBM_Retain": int64(1), "MQPubLevel": int64(9)}), to.next())
		}
		w.accepted(from, from.send("", publication("kept/"+from.listener, from.listener, asking)))
	}
	for _, to := range w.subscribers(source{topic: "kept/#"}) {
		for range w.protocols {
			if m := to.next(); m.Topic != "kept/"+string(m.Body) || len(m.Properties) > 0 {
				t.Errorf("%s got %q on %s, with %v", to.listener, m.Body, m.Topic, m.Properties)
			}
		}
	}
}

// HTTP has no consumer that outlasts a request, so it only sends.
func TestEveryProtocolKeepsAGroupWithItsConsumer(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q)\nDEFINE SUB(S) TOPICSTR('work') DEST(Q)"})
	senders := w.everyone(login{})
	var owners []party
	for _, p := range w.everyone(login{}, "queues") {
		if p.listener != "http" {
			// The selector gives each its group. All select the later messages, and would take those of a group that was free.
			w.accepted(p, p.subscribe(source{queue: "Q", selector: fmt.Sprintf("JMSXGroupID = '%s' OR anyone", p.listener)}))
			w.accepted(p, p.send("", publication("work", "first", map[string]any{"JMSXGroupID": p.listener})))
			w.receives(p, "first")
			owners = append(owners, p)
		}
	}
	for _, from := range senders {
		for _, to := range owners {
			w.accepted(from, from.send("", publication("work", from.listener, map[string]any{"JMSXGroupID": to.listener, "anyone": true})))
		}
	}
	for _, to := range owners {
		for _, from := range senders {
			if group := w.receives(to, from.listener).Properties["JMSXGroupID"]; group != to.listener {
				t.Errorf("%s got a message of group %v", to.listener, group)
			}
		}
	}
}

// MQTT only publishes, and a publication makes no reports. Its clients can be sent them.
func TestEveryProtocolAsksForReports(t *testing.T) {
	t.Parallel()
	w := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q)"})
	watchers := w.subscribers(source{topic: "reports"})
	for _, from := range w.everyone(login{}, "queues") {
		m := publication("", strings.Repeat(from.listener, 50), map[string]any{"JMS_IBM_Report_COA": "768", "JMS_IBM_Report_Pass_Correl_ID": "64"})
		w.refused(from, from.send("Q", m), sdk.ReasonMissingReplyTo, "reply-to")
		m.ReplyTo.Topic, m.CorrelationID = "reports", []byte(from.listener)
		w.accepted(from, from.send("Q", m))
		for _, to := range watchers {
			if report := w.receives(to, string(m.Body[:100])); report.Properties["JMS_IBM_Feedback"] != int64(259) || string(report.CorrelationID) != from.listener {
				t.Errorf("%s to %s: the report has %v and the correlation id %q", from.listener, to.listener, report.Properties, report.CorrelationID)
			}
		}
	}
}
