package mqtt_test

import (
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestADuplicateIsAcknowledgedAtEveryQoS(t *testing.T) {
	b, pub, sub := pair(t, brokertest.Options{})
	sub.subscribe(nil, filter{Topic: "t"})
	m := message("t", "once", 2)
	m.Properties = users("_AMQ_DUPL_ID", "1")
	// A kept session publishes at QoS 2 in a transaction.
	for _, p := range []*puppet{connect(t, b, kept("kept")), pub} {
		for _, m.QoS = range []byte{2, 2, 1} {
			equal(t, "reason code", p.publish(m), 0)
		}
	}
	pub.publish(message("t", "end", 1))
	sub.message("t once q0")
	sub.message("t end q0")
}

func TestOnlyANewSubscriptionStartsInThePast(t *testing.T) {
	b, pub, _ := pair(t, brokertest.Options{MQSC: "DEFINE TOPIC(T) TOPICSTR('t') HISTORY(3600)"})
	pub.publish(message("t", "old", 1))
	sub := connect(t, b, kept("kept"))
	equal(t, "no time", sub.subscribe(users("since", "yesterday"), filter{Topic: "t"}), "83")
	equal(t, "with and without history", sub.subscribe(users("since", "1h"), filter{Topic: "t"}, filter{Topic: "u"}), "00 83")
	sub.message("t old q0")
	sub.vanish()

	sub = connect(t, b, kept("kept"))
	sub.subscribe(users("since", "1h"), filter{Topic: "t"})
	pub.publish(message("t", "new", 1))
	sub.message("t new q0")
}

func TestAMessageThatWaitsIsResentUnderItsPacketID(t *testing.T) {
	b, pub, _ := pair(t, brokertest.Options{MQSC: "ALTER QMODEL(SYSTEM.DURABLE.MODEL.QUEUE) BODELAY(20)"})
	sub := connect(t, b, kept("kept"))
	sub.subscribe(nil, filter{Topic: "t", QoS: 1})
	pub.publish(message("t", "a", 1))
	pub.publish(message("t", "b", 1))
	ids := [2]uint16{sub.message("t a q1").PacketID, sub.message("t b q1").PacketID}
	// It waits from the third goodbye on, and from the fifth failure also after a lost connection.
	for round := range 7 {
		if round < 4 {
			sub.send(&packets.Disconnect{})
			sub.closed()
		} else {
			sub.vanish()
		}
		sub = connect(t, b, kept("kept"))
		equal(t, "packet ids", [2]uint16{sub.message("t a q1 dup").PacketID, sub.message("t b q1 dup").PacketID}, ids)
	}
}

func TestAGroupKeepsToOneMemberOfAShare(t *testing.T) {
	b, pub, first := pair(t, brokertest.Options{})
	publish := func(group string) {
		m := message("t", group, 1)
		m.Properties = users("JMSXGroupID", group)
		pub.publish(m)
	}
	first.subscribe(nil, filter{Topic: "$share/s/t", QoS: 1})
	publish("a")
	first.message("t a q1")
	second := connect(t, b, kept("second"))
	second.subscribe(nil, filter{Topic: "$share/s/t", QoS: 1})
	second.ping() // By its answer the new member has its credit.
	for _, group := range []string{"b", "a", "a", "b"} {
		publish(group)
	}
	for range 2 {
		first.message("t a q1")
		second.message("t b q1")
	}
}
