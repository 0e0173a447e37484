package message

import (
	"maps"
	"math"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// published is a copy of a publication from JMS on a/b, as a receiver without a root is given it.
func published(t testing.TB, to string, properties map[string]any) Delivery {
	send, _, err := Decode(marshal(t, &amqp.Message{
		Properties: &amqp.MessageProperties{MessageID: "ID:1", To: &to}, ApplicationProperties: properties, Value: "body",
	}), locate)
	if err != nil {
		t.Fatal(err)
	}
	m := &send.Message
	m.Topic, m.Application, m.Origin = "a/b", "till", "QM1"
	return Delivery{Message: m, To: Address{"a/b", Topic}, Publication: Publication{Described: true, Topic: "a/b", Level: 1}}
}

func TestAPublicationIsDescribed(t *testing.T) {
	described := map[string]any{"MQTopicString": "a/b", "MQIsRetained": false, "MQPubLevel": int32(1), "JMSXAppID": "till", sdk.OriginProperty: "QM1"}
	equal(t, "without properties", encode(t, published(t, "a/b", nil)).ApplicationProperties, described)
	described["own"] = int8(1)
	equal(t, "with one", encode(t, published(t, "a/b", map[string]any{"own": int8(1)})).ApplicationProperties, described)

	d := published(t, "a/b", map[string]any{"own": int8(1), "MQTopicString": "forged", sdk.RetainProperty: "1", localScopeProperty: true})
	d.Properties, d.User = map[string]any{"own": int64(1)}, "ann"
	described["JMSXUserID"] = "ann"
	equal(t, "what the broker has removed", encode(t, d).ApplicationProperties, described)

	maps.Copy(d.Properties, map[string]any{sdk.RetainProperty: int64(1), sdk.LevelProperty: int64(9)})
	maps.Copy(described, map[string]any{sdk.RetainProperty: int32(1), sdk.LevelProperty: int32(9), localScopeProperty: true})
	equal(t, "an interceptor's copy", encode(t, d).ApplicationProperties, described)
}

func TestDescribingAPublicationAllocatesNothing(t *testing.T) {
	d := published(t, "a/b", map[string]any{"kind": "Gala", "kg": 5})
	var w codec.Writer
	allocations := func() float64 {
		return testing.AllocsPerRun(10, func() {
			w.Bytes = w.Bytes[:0]
			d.Encode(&w, now)
		})
	}
	described := allocations()
	d.Properties["MQSubUserData"] = "vip"
	merged := allocations()
	delete(d.Properties, "MQSubUserData")
	d.Publication.Described = false
	plain := allocations()
	equal(t, "allocations", []float64{described, merged}, []float64{plain, plain})
}

func BenchmarkEncodePublication(b *testing.B) {
	for name, described := range map[string]bool{"plain": false, "described": true} {
		b.Run(name, func(b *testing.B) {
			d := published(b, "a/b", map[string]any{"kind": "Gala", "kg": 5})
			d.Publication.Described = described
			var w codec.Writer
			for b.Loop() {
				w.Bytes = w.Bytes[:0]
				d.Encode(&w, now)
			}
		})
	}
}

func TestWhenTheSendersAddressIsReplaced(t *testing.T) {
	for sent, want := range map[string]string{
		"b": "a/b", "topic://b?priority=1": "a/b", "topic://a/b?pubLevel=8": "a/b",
		"topic://a/b?priority=1": "topic://a/b?priority=1", "elsewhere": "elsewhere", "queue:///ALIAS": "queue:///ALIAS",
	} {
		equal(t, sent, *encode(t, published(t, sent, nil)).Properties.To, want)
	}
}

func TestAStreamedCopyHasItsOwnExpiry(t *testing.T) {
	m := decode(t, rich()).Message
	got := encode(t, Delivery{Message: &m})
	equal(t, "none", []any{got.Header.TTL, got.Properties.AbsoluteExpiryTime}, []any{time.Duration(0), (*time.Time)(nil)})
	m.ExpiresAt, m.Annotations[streamedKey] = now.Add(time.Hour), []byte{1}
	got = encode(t, Delivery{Message: &m})
	equal(t, "a cap", []any{got.Header.TTL, got.Properties.AbsoluteExpiryTime}, []any{time.Hour, &m.ExpiresAt})
}

func TestTheEndOfAGroupIsMinusOneOutsideAMQP(t *testing.T) {
	last := &amqp.MessageProperties{GroupID: new("g"), GroupSequence: new(uint32(math.MaxUint32))}
	equal(t, "from AMQP", decode(t, &amqp.Message{Properties: last}).Message.Properties[groupSequence], int64(-1))
	for _, sequence := range []any{int64(-1), "-1"} {
		got := encode(t, Delivery{Message: &sdk.Message{Properties: map[string]any{groupID: "g", groupSequence: sequence}}})
		equal(t, "to AMQP", got.Properties.GroupSequence, last.GroupSequence)
	}
}
