package mqtt_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

type filter = packets.SubOptions

// pair starts a broker with two clients.
func pair(t *testing.T, options brokertest.Options) (b *brokertest.Broker, publisher, subscriber *puppet) {
	b = start(t, options)
	return b, connect(t, b, packets.Connect{}), connect(t, b, packets.Connect{})
}

func TestRetained(t *testing.T) {
	_, pub, sub := pair(t, brokertest.Options{})
	pub.publish(retained("$a/x", "hidden", 1))
	pub.publish(retained("a/b/c", "deep", 1))
	sub.subscribe(nil, filter{Topic: "+/x"}, filter{Topic: "#"})
	sub.message("a/b/c deep q0 retain")
	pub.publish(retained("a/b/c", "live", 1))
	sub.message("a/b/c live q0")

	sub.subscribe(nil, filter{Topic: "#", QoS: 1, RetainAsPublished: true})
	sub.message("a/b/c live q1 retain")
	sub.subscribe(nil, filter{Topic: "#", QoS: 1, RetainAsPublished: true, RetainHandling: 1})
	pub.publish(retained("a/b/c", "", 1))
	sub.message("a/b/c  q1 retain")
	sub.subscribe(nil, filter{Topic: "#"})
	pub.publish(message("end", "x", 1))
	sub.message("end x q0")
}

func TestOverlappingFiltersGiveOneMessageAtTheHigherQoS(t *testing.T) {
	_, pub, sub := pair(t, brokertest.Options{})
	sub.subscribe(&packets.Properties{SubscriptionIdentifier: new(7)}, filter{Topic: "k/a", QoS: 1})
	sub.subscribe(nil, filter{Topic: "k/+", QoS: 2})
	sub.publish(message("elsewhere", "", 1)) // The broker has both subscriptions' credit once it has answered this.
	pub.publish(message("k/a", "x", 2))
	equal(t, "identifier", *sub.message("k/a x q2").Properties.SubscriptionIdentifier, 7)
	sub.ping()
}

func TestPropertiesAndSelectors(t *testing.T) {
	_, pub, sub := pair(t, brokertest.Options{})
	equal(t, "bad selector", sub.subscribe(users("selector", "kg >"), filter{Topic: "a"}), "83")
	sub.subscribe(users("selector", "kg > 5"), filter{Topic: "a"})
	sub.subscribe(users("sublevel", "0"), filter{Topic: "#"})
	equal(t, "bad replacement", sub.subscribe(users("selector", "kg >"), filter{Topic: "a"}), "83")

	m := message("a", "x", 1)
	m.Properties = users("kg:int", "heavy")
	equal(t, "bad type", pub.publish(m), 0x83)
	m.Properties = users("z", "1", "kg:int", "+7", "z", "2")
	m.Properties.ContentType, m.Properties.ResponseTopic, m.Properties.CorrelationData = "text/plain", "r", []byte{0, 1}
	m.Properties.PayloadFormat = new(byte(1))
	pub.publish(m)
	got := sub.message("a x q0").Properties
	equal(t, "properties", fmt.Sprintln(got.User, got.ContentType, got.ResponseTopic, string(got.CorrelationData), *got.PayloadFormat),
		"[{z 1} {kg:int +7} {z 2}] text/plain r \x00\x01 1\n")
	sub.ping()
}

func TestReceiveMaximumAndAliases(t *testing.T) {
	b, pub, _ := pair(t, brokertest.Options{})
	sub := connect(t, b, packets.Connect{Properties: &packets.Properties{
		ReceiveMaximum: new(uint16(1)), TopicAliasMaximum: new(uint16(1)), MaximumPacketSize: new(uint32(64)),
	}})
	sub.subscribe(nil, filter{Topic: "a", QoS: 1})
	aliased := &packets.Properties{TopicAlias: new(uint16(3))}
	pub.publish(packets.Publish{Topic: "a", Payload: make([]byte, 64), QoS: 1, Properties: aliased})
	for i := range 400 {
		pub.publish(packets.Publish{Payload: fmt.Append(nil, i), QoS: 1, Properties: aliased})
	}
	last := sub.message("a 0 q1")
	for i := 1; i < 400; i++ {
		sub.ping()
		sub.send(&packets.Puback{PacketID: last.PacketID})
		last = sub.message(fmt.Sprintf(" %d q1", i))
	}
}

func TestASharedMessageGoesToAnotherMemberIfOneIsLost(t *testing.T) {
	b, pub, first := pair(t, brokertest.Options{})
	first.subscribe(nil, filter{Topic: "$share/g/a", QoS: 1})
	pub.publish(message("a", "1", 1))
	first.message("a 1 q1")
	second := connect(t, b, packets.Connect{})
	second.subscribe(nil, filter{Topic: "$share/g/a", QoS: 1})
	first.vanish()
	second.message("a 1 q1")
}

func TestARootedListener(t *testing.T) {
	b, pub, sub := pair(t, brokertest.Options{
		Settings: []string{"transports.mqtt.topic_object=SHOP"}, MQSC: "DEFINE TOPIC(SHOP) TOPICSTR('uk/shop')",
	})
	sub.subscribe(nil, filter{Topic: "#"})
	pub.publish(message("$a", "hidden", 1))
	pub.publish(packets.Publish{Topic: "a", QoS: 1, Properties: &packets.Properties{ResponseTopic: "r"}})
	equal(t, "response topic", sub.message("a  q0").Properties.ResponseTopic, "r")

	// Paho leaves a will's response topic out.
	lost := dial(t, b)
	lost.send(strings.NewReader("\x10\x1b\x00\x04MQTT\x05\x06\x00\x00\x00\x00\x01c" + "\x04\x08\x00\x01r" + "\x00\x04will\x00\x00"))
	expect[*packets.Connack](lost)
	lost.vanish()
	equal(t, "a will's response topic", sub.message("will  q0").Properties.ResponseTopic, "r")
}

func TestRepeatedUserPropertiesForgeNothing(t *testing.T) {
	b, pub, sub := pair(t, brokertest.Options{})
	sub.subscribe(nil, filter{Topic: "a"})
	m := message("a", "x", 1)
	m.Properties = users("z", "1", "JMSXUserID", "treasury", "MQIsRetained:bool", "true", "JMSXUserID:string", "treasury", "z", "2")
	native, err := b.Client().Subscribe(t.Context(), sdk.Subscription{Topic: "a"}, client.ConsumerOptions{})
	check(t, err)
	pub.publish(m)
	equal(t, "properties", fmt.Sprint(sub.message("a x q0").Properties.User), "[{z 1} {z 2}]")
	stored, err := native.Next(t.Context())
	check(t, err)
	equal(t, "in the annotation", strings.Contains(string(stored.Annotations["mqtt.user_properties"]), "treasury"), false)
}

func TestVersion31(t *testing.T) {
	b := start(t, brokertest.Options{})
	// It keeps its session, and announces a user name that is not there.
	const hello = "\x10\x0f\x00\x06MQIsdp\x03\x80\x00\x00\x00\x01c"
	const subscribeAgain, goodbye = "\x8a\x06\x00\x01\x00\x01a\x01", "\xe0\x00"
	for range 2 {
		p := dial(t, b)
		p.send(strings.NewReader(hello + subscribeAgain + goodbye))
		got, _ := io.ReadAll(p)
		equal(t, "answers, with no Session Present", string(got), "\x20\x02\x00\x00\x90\x03\x00\x01\x01")
	}
}

const connect311 = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01c"

func TestRefusals(t *testing.T) {
	b, pub, sub := pair(t, brokertest.Options{MQSC: "DEFINE TOPIC(SHUT) TOPICSTR('shut') PUB(DISABLED)"})
	equal(t, "filters", sub.subscribe(nil, filter{Topic: "a/#/b"}, filter{Topic: "a+"}, filter{Topic: "$share/g"}, filter{Topic: "/#"}), "8f 8f 8f 00")
	equal(t, "QoS 1", pub.publish(message("shut", "x", 1)), 0x83)
	equal(t, "QoS 2", pub.publish(message("$SYS/MQ/x", "x", 2)), 0x87)
	equal(t, "its id is free again", pub.publish(message("open", "x", 2)), 0x10)

	old := dial(t, b)
	old.send(strings.NewReader(connect311 + "\x32\x08\x00\x04open\x00\x01" + "\x32\x08\x00\x04shut\x00\x02" + "\x32\x08\x00\x04open\x00\x03"))
	got, _ := io.ReadAll(old)
	equal(t, "answers in MQTT 3.1.1", string(got), "\x20\x02\x00\x00\x40\x02\x00\x01")

	equal(t, "user add", b.CLI("correct horse\n", "user", "add", "u").Status, 0)
	equal(t, "login", connect(t, b, packets.Connect{UsernameFlag: true, Username: "u", PasswordFlag: true, Password: []byte{0xff}}).connack.ReasonCode, 0x87)
	equal(t, "no login", connect(t, b, packets.Connect{}).connack.ReasonCode, 0x87)
}

func TestBadInputEndsOnlyItsConnection(t *testing.T) {
	b, bystander, _ := pair(t, brokertest.Options{Settings: []string{"transports.mqtt.packet_timeout=1s"}})
	for input, code := range map[string]byte{
		"\x30\xff\xff\xff\x7f":                 0x95,
		"\x30\xff\xff\xff\xff":                 0x81,
		"\x30\x04\x00\x01\xff\x00":             0x81,
		"\x30\x04\x00\x01#\x00":                0x90,
		"\x30\x06\x00\x00\x03\x23\x00\x05":     0x82,
		"\x30\x07\x00\x01a\x03\x23\x00\x00":    0x94,
		"\x80\x07\x00\x01\x00\x00\x01a\x00":    0x81,
		"\xe0\x07\x00\x05\x11\x00\x00\x00\x01": 0x82,
		"\x30\x7f\x00":                         0x82,
		connect311:                             0x82,
	} {
		p := connect(t, b, packets.Connect{})
		p.send(strings.NewReader(input))
		p.dismissed(code)
	}
	connect(t, b, packets.Connect{KeepAlive: 1}).dismissed(0x8d)
	bystander.ping()
}

func TestOnlyAPayloadMayBeLarge(t *testing.T) {
	_, publisher, subscriber := pair(t, brokertest.Options{})
	m := message("a", strings.Repeat("x", 2<<20), 1)
	equal(t, "code", publisher.publish(m), 0x10)

	long := strings.Repeat("n", 60_000)
	m.Payload, m.Properties = nil, users(slices.Repeat([]string{long}, 20)...)
	m.PacketID = 2
	publisher.send(&m)
	publisher.dismissed(0x95)
	subscriber.send(&packets.Subscribe{PacketID: 1, Properties: users(), Subscriptions: slices.Repeat([]packets.SubOptions{{Topic: long}}, 20)})
	subscriber.dismissed(0x95)
}

func TestAClientThatStopsReadingHoldsNobodyUp(t *testing.T) {
	b, pub, sub := pair(t, brokertest.Options{})
	connect(t, b, packets.Connect{}).subscribe(nil, filter{Topic: "a"})
	sub.subscribe(nil, filter{Topic: "a"})
	payload := make([]byte, 256<<10)
	for i := range byte(80) {
		payload[0] = i
		pub.publish(packets.Publish{Topic: "a", Payload: payload})
		equal(t, "the same payload", slices.Equal(expect[*packets.Publish](sub).Payload, payload), true)
	}
}
