package bridge_test

import (
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

// These hold the bridge to what IBM documents of its AMQP channel. A GraftMQ takes the queue manager's place, since it shows
// links by name and hands messages on as they came.

func (b broker) asQueueManager() []string { return b.asPeer("product=ibmmq") }

func TestIBMMQIsSentNoAnnotationAndNoIDThatItRejects(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	b := start(t, brokertest.Options{Listeners: []string{"amqp"}, MQSC: define("Q")}, far.asQueueManager(), route("q", "direction=out", "queue=Q"))
	dial(t, b.Address("amqp")).send(plainQueue("Q"), &amqp.Message{
		Annotations: amqp.Annotations{"x-opt-jms-msg-type": int8(3), "x-opt-colour": "red"},
		Properties:  &amqp.MessageProperties{MessageID: amqp.UUID{15: 1}, CorrelationID: uint64(7)}, Data: [][]byte{{255}},
	})
	b.send(sdk.Send{Queue: "Q", Message: sdk.Message{Body: []byte("text"), ContentType: "text/plain"}})

	got := dial(t, far.Address("amqp")).receiver(plainQueue("Q")).expect("\xff", "text")
	if f := got[0].Properties; f.MessageID != "00000000-0000-0000-0000-000000000001" || f.CorrelationID != "7" {
		t.Errorf("the ids are %#v and %#v", f.MessageID, f.CorrelationID)
	}
	if got[1].Value != "text" || len(got[0].Annotations)+len(got[1].Annotations) > 0 {
		t.Errorf("got %+v and %+v, want no annotations, and text as a string", got[0], got[1])
	}
}

func TestIBMMQGetsALinkForEachTopicAndNamesThatItCanRead(t *testing.T) {
	t.Parallel()
	far := startFar(t, "")
	far.collect("ALL", "up/#")
	b := start(t, brokertest.Options{}, far.asQueueManager(), route("up", "direction=out", "topic=up/#"), route("down", "direction=in", "topic=down/#"))
	b.collect("DOWN", "down/#")
	b.awaitRunning("up", "down")
	// The subscription's name has the container-id and the link's name.
	far.MQSC("DISPLAY SUB('AMQP:graftmq.QM1.down:down/#')")

	var sends []sdk.Send
	var want []string
	for _, n := range numbers(0, 150) {
		sends, want = append(sends, sdk.Send{Message: sdk.Message{Topic: "up/" + n, Body: []byte(n)}}), append(want, "up/"+n+"="+n)
	}
	b.send(sends...)
	far.expect("ALL", want...)

	// A queue manager names the topic in "to". A sender can write any.
	messages := durable("below the root", "claims another topic")
	messages[1].Properties.To = new("secret/x")
	dial(t, far.Address("amqp")).send(node{"topic", "down/a/b"}, messages...)
	b.expect("DOWN", "down/a/b=below the root", "down=claims another topic")
	if r := b.route("up"); r.Failures > 0 {
		t.Errorf("got %+v", r)
	}
}
