package bridge_test

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

// ring starts brokers that each have the given route to the next.
func ring(t *testing.T, size int, script string, pairs ...string) (brokers []broker) {
	for _, name := range []string{"A", "B", "C"}[:size] {
		brokers = append(brokers, start(t, brokertest.Options{Listeners: []string{"amqp"}, Settings: []string{"name=" + name}, MQSC: script}))
	}
	for i, b := range brokers {
		b.Options.Settings = append(append(b.Options.Settings, brokers[(i+1)%size].asPeer()...), route("next", pairs...)...)
		b.Restart()
	}
	for _, b := range brokers {
		b.awaitRunning("next")
	}
	return brokers
}

func TestAPublicationGoesRoundARingOnce(t *testing.T) {
	t.Parallel()
	for _, direction := range []string{"out", "in"} {
		for _, size := range []int{2, 3} {
			brokers := ring(t, size, "", "direction="+direction, "topic=news/#")
			for _, b := range brokers {
				b.collect("NEWS", "news/#")
			}
			for round, body := range []string{"first", "second"} {
				brokers[0].publish("news/today", body)
				brokertest.Eventually(t, "a bridge has dropped the echo", func() bool {
					var looped uint64
					for _, b := range brokers {
						looped += b.route("next").Looped
					}
					return looped == uint64(round+1)
				})
			}
			for _, b := range brokers {
				b.expect("NEWS", "news/today=first", "news/today=second")
			}
		}
	}
}

func TestAMessageThatComesBackToItsQueueIsDeadLetteredAndNotDropped(t *testing.T) {
	t.Parallel()
	brokers := ring(t, 2, useDeadLetters+define("Q"), "direction=out", "queue=Q")
	brokers[0].put("Q", "the only copy")
	brokers[1].expect(deadLetters, "the only copy")
	contains(t, brokers[1].route("next").LastError, "routes form a loop")
}

func TestALoopThroughAQueueAndATopicEnds(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	b := start(t, brokertest.Options{}, far.asPeer(),
		route("out", "direction=out", "topic=t", "remote_queue=Q"), route("in", "direction=in", "topic=t", "remote_queue=Q"))
	b.collect("T", "t")
	b.awaitRunning("out", "in")
	b.publish("t", "once")
	b.await("in", "drops it", func(r sdk.Route) bool { return r.Looped == 1 })
	far.awaitDepth("Q", 0)
	b.awaitDepth("T", 1)
}

func TestALoopThatRenamesItsTopicEnds(t *testing.T) {
	t.Parallel()
	brokers := ring(t, 2, useDeadLetters, "direction=out", "topic=t/#", "remote_topic=t/again/#")
	brokers[0].publish("t/x", "round and round")
	brokers[0].expect(deadLetters, "t/"+strings.Repeat("again/", 8)+"x=round and round")
}

func TestAnApplicationsAnswerIsNoLoopThoughItCopiesThePath(t *testing.T) {
	t.Parallel()
	far := startFar(t, "")
	far.collect("CHAT", "chat")
	b := start(t, brokertest.Options{}, far.asPeer(), route("out", "direction=out", "topic=chat"), route("in", "direction=in", "topic=chat"))
	b.collect("CHAT", "chat")
	b.awaitRunning("out", "in")
	b.publish("chat", "question")
	question := far.expect("CHAT", "chat=question")[0]
	copied := map[string]any{"GraftMQ_Path": question.Properties["GraftMQ_Path"]}
	far.send(sdk.Send{Message: sdk.Message{Topic: "chat", Body: []byte("answer"), Properties: copied}})
	b.expect("CHAT", "chat=question", "chat=answer")
}

func TestAPeerWithTheBrokersOwnNameIsRefused(t *testing.T) {
	t.Parallel()
	far := startFar(t, "")
	b := start(t, brokertest.Options{Settings: []string{"name=FAR"}}, far.asPeer(), route("t", "direction=out", "topic=t"))
	b.awaitState("t", sdk.RouteRetrying, "need different names")
}
