package mqtt_test

import (
	"os"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestAKeptSessionSurvivesACrash(t *testing.T) {
	for victim, crash := range map[string]func(*testing.T, *brokertest.Broker){
		"broker": func(_ *testing.T, b *brokertest.Broker) { b.Kill(); b.Start() },
		"transport": func(t *testing.T, b *brokertest.Broker) {
			pid := b.Plugins()["transport/mqtt"].PID
			process, err := os.FindProcess(pid)
			check(t, err)
			check(t, process.Kill())
			brokertest.Eventually(t, "the transport is back", func() bool {
				status := b.Plugins()["transport/mqtt"]
				return status.PID != 0 && status.PID != pid && status.State == "running"
			})
		},
	} {
		t.Run(victim, func(t *testing.T) {
			b := start(t, brokertest.Options{Binary: true, Mode: brokertest.Process})
			pub, sub := connect(t, b, kept("pub")), connect(t, b, kept("sub"))
			sub.subscribe(nil, filter{Topic: "a/#", QoS: 2})
			pub.publish(message("a/1", "released", 2))
			released := sub.message("a/1 released q2").PacketID
			sub.send(&packets.Pubrec{PacketID: released})
			expect[*packets.Pubrel](sub)
			halfway := &packets.Publish{Topic: "a/2", Payload: []byte("once"), QoS: 2, PacketID: 9, Retain: true}
			pub.send(halfway)
			expect[*packets.Pubrec](pub)
			once := sub.message("a/2 once q2").PacketID
			pub.publish(message("a/3", "unacknowledged", 1))
			unacknowledged := sub.message("a/3 unacknowledged q1").PacketID

			crash(t, b)
			pub, sub = connect(t, b, kept("pub")), connect(t, b, kept("sub"))
			equal(t, "session present", pub.connack.SessionPresent && sub.connack.SessionPresent, true)
			equal(t, "PUBREL", expect[*packets.Pubrel](sub).PacketID, released)
			equal(t, "id at QoS 2", sub.message("a/2 once q2 dup").PacketID, once)
			equal(t, "id at QoS 1", sub.message("a/3 unacknowledged q1 dup").PacketID, unacknowledged)

			halfway.Duplicate = true
			pub.send(halfway)
			expect[*packets.Pubrec](pub)
			pub.send(&packets.Pubrel{PacketID: 9})
			equal(t, "PUBCOMP", expect[*packets.Pubcomp](pub).ReasonCode, 0)
			pub.send(&packets.Publish{Topic: "a/4", Payload: []byte("same id"), QoS: 2, PacketID: 9})
			expect[*packets.Pubrec](pub)
			sub.message("a/4 same id q2")
			pub.subscribe(nil, filter{Topic: "a/2", QoS: 2})
			pub.message("a/2 once q2 retain")
		})
	}
}

func TestExpiryDropsWhatIsQueuedButNotWhatIsInFlight(t *testing.T) {
	b, pub, watcher := pair(t, brokertest.Options{})
	request := kept("sub")
	request.WillFlag, request.WillTopic, request.WillProperties = true, "will", &packets.Properties{WillDelayInterval: new(uint32(3))}
	sub := connect(t, b, request)
	sub.subscribe(nil, filter{Topic: "a", QoS: 1})
	watcher.subscribe(nil, filter{Topic: "will"})
	brief := &packets.Properties{MessageExpiry: new(uint32(2))}
	pub.publish(packets.Publish{Topic: "a", Payload: []byte("in flight"), QoS: 1, Properties: brief})
	sub.message("a in flight q1")
	pub.publish(message("a", "done", 1))
	sub.send(&packets.Puback{PacketID: sub.message("a done q1").PacketID})
	sub.vanish()
	brief.MessageExpiry = new(uint32(1))
	pub.publish(packets.Publish{Topic: "a", Payload: []byte("queued"), QoS: 1, Properties: brief})
	pub.publish(message("a", "lasting", 1))

	watcher.message("will  q0") // Its delay outlasts both expiries.
	sub = connect(t, b, kept("sub"))
	sub.message("a in flight q1 dup")
	sub.message("a lasting q1")
}

func TestWillsAndTakeover(t *testing.T) {
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		b, _, watcher := pair(t, brokertest.Options{Mode: mode})
		watcher.subscribe(nil, filter{Topic: "will"})
		with := func(will string) *puppet {
			return connect(t, b, packets.Connect{ClientID: "c", WillFlag: true, WillTopic: "will", WillMessage: []byte(will)})
		}
		polite := with("never")
		polite.send(&packets.Disconnect{})
		polite.closed()
		first, second := with("taken over"), with("asked for")
		first.dismissed(0x8e)
		watcher.message("will taken over q0")
		second.send(&packets.Disconnect{ReasonCode: 4})
		watcher.message("will asked for q0")
		b.Stop()
		watcher.dismissed(0x8b)
	})
}

func TestUnsubscribingIsKept(t *testing.T) {
	b, pub, _ := pair(t, brokertest.Options{})
	pub.publish(retained("b", "old", 1))
	sub := connect(t, b, kept("sub"))
	sub.subscribe(nil, filter{Topic: "a"}, filter{Topic: "b"})
	sub.message("b old q0 retain")
	sub.send(&packets.Unsubscribe{PacketID: 2, Topics: []string{"a", "c"}})
	equal(t, "UNSUBACK", string(expect[*packets.Unsuback](sub).Reasons), "\x00\x11")
	sub.vanish()
	sub = connect(t, b, kept("sub"))
	equal(t, "no subscriber", pub.publish(message("a", "x", 1)), 0x10)
	pub.publish(message("b", "new", 1))
	sub.message("b new q0")
}
