package partition_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/rpc"
)

var (
	queue    = sdk.Source{Queue: "Q"}
	gathered = sdk.Source{Queue: "Q", Gather: true}
)

func TestARemoteGetSettlesAtThePointWithMostMessages(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.b.Put("Q", "1")
		w.c.Put("Q", each("abcd")...)
		w.consume(w.a, sdk.Source{Queue: "Q", Browse: true}, 10).want("abcd")
		w.consume(w.a, sdk.Source{Queue: "Q", Selector: "kind = 'none'"}, 10).want("")
		c := w.consume(w.a, queue, 3)
		held := c.want("abc")

		w.check(<-c.settle(sdk.Ack, held[0]))
		w.check(<-c.settle(sdk.Return, held[1]))
		c.Credit(c.id, 1)
		if count := c.want("b")[0].Message.BackoutCount; count != 1 {
			w.Errorf("a returned message has backout count %d", count)
		}
		w.check(c.Detach(w.Context(), c.id))
		w.consume(w.c, queue, 10).want("bcd")
		w.wantDepths(1, 3)
	})
}

func TestWhatALostConsumerHeldCountsAsFailedAndWhatItNeverSawDoesNot(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.b.Put("Q", "b")
		w.c.Put("Q", "c")
		c := w.consume(w.a, gathered, 1)
		seen := bodies(c.events())
		w.check(c.Close(w.Context(), sdk.CloseOptions{Lost: true}))
		for _, m := range w.a.Get(gathered, 2) {
			if failed := slices.Equal(seen, []string{string(m.Body)}); (m.BackoutCount == 1) != failed {
				w.Errorf("the consumer saw %q, and %s has backout count %d", seen, m.Body, m.BackoutCount)
			}
		}
		w.wantDepths(0, 0)
	})
}

func TestABrokenLinkNeitherLosesNorRepeats(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.a.MQSC("DEFINE QALIAS(AT.B) TARGET(Q) POINTS(B)")
		w.b.Put("Q", each("abcde")...)
		c := w.consume(w.a, sdk.Source{Queue: "AT.B"}, 3)
		held := c.want("abc")
		w.Cut(w.a, w.b)
		acked := c.settle(sdk.Ack, held[0])
		w.check(<-c.settle(sdk.Return, held[1]))
		w.pass(2 * time.Second)
		if len(acked) > 0 {
			w.Fatalf("an acknowledgement was answered across a cut link: %v", <-acked)
		}
		w.Mend(w.a, w.b)
		w.check(<-acked)
		got, err := c.drain(10)
		w.check(err)
		if got != "bde" {
			w.Errorf("after the cut came %q", got)
		}
		w.check(<-c.settle(sdk.Ack, held[2]))
		w.wantDepths(3, 0)
	})
}

func TestAnAbandonedMessageComesBackAcrossABrokenLink(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.a.MQSC("DEFINE QALIAS(AT.B) TARGET(Q) POINTS(B)")
		w.b.Put("Q", "a")
		c := w.consume(w.a, sdk.Source{Queue: "AT.B"}, 2)
		held := c.want("a")
		w.Cut(w.a, w.b)
		w.check(<-c.settle(sdk.Abandon, held[0]))
		w.Mend(w.a, w.b)
		if again := c.want("a")[0].Message; !again.Redelivered {
			w.Errorf("%+v", again)
		}
	})
}

func TestARemoteGetMovesOnFromALostPoint(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.b.Put("Q", each("ab")...)
		w.c.Put("Q", "1")
		c := w.consume(w.a, queue, 10)
		held := c.want("ab")
		w.Cut(w.a, w.b)
		c.want("1")
		w.wantFailure(<-c.settle(sdk.Ack, held[0]), sdk.ReasonPointUnavailable, "Q at B")
		w.Mend(w.a, w.b)
		w.check(<-c.settle(sdk.Ack, held[1]))
		w.wantDepths(0, 1)

		w.Cut(w.a, w.b)
		w.Cut(w.a, w.c)
		_, err := w.a.Session().Consume(w.Context(), queue, sdk.ConsumerOptions{})
		w.wantFailure(err, sdk.ReasonPointUnavailable, "Q is out of reach at")
	})
}

func TestARemoteGetLeavesAPointThatItsNameNoLongerLeadsTo(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.a.MQSC("DEFINE QALIAS(SOME) TARGET(Q) POINTS(B)")
		w.b.Put("Q", "a")
		w.c.Put("Q", "1")
		c := w.consume(w.a, sdk.Source{Queue: "SOME"}, 10)
		held := c.want("a")
		w.a.MQSC("ALTER QALIAS(SOME) POINTS(C)")
		held = append(held, c.want("1")...)
		w.b.Put("Q", "b")
		c.want("")
		w.check(<-c.settle(sdk.Ack, held...))
		w.wantDepths(1, 0)

		w.Cut(w.a, w.b)
		w.c.Put("Q", "2")
		c.want("2")
		w.a.MQSC("ALTER QALIAS(SOME) POINTS(B)")
		w.pass(time.Second)
		_, err := c.drain(0)
		w.wantFailure(err, sdk.ReasonPointUnavailable, "more messages at B")
	})
}

func TestGatheringKeepsToItsCreditAndNamesThePointsItMissed(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.b.Put("Q", each("abc")...)
		w.c.Put("Q", each("123")...)
		w.consume(w.b, sdk.Source{Queue: "Q", Browse: true}, 10).want("abc")
		c := w.consume(w.b, gathered, 0, sdk.ConsumerOptions{AutoAck: true})
		first, _ := c.drain(2)
		rest, err := c.drain(10)
		w.check(err)
		if len(first) != 2 || len(rest) != 4 {
			w.Errorf("a credit of 2 brought %q, and then came %q", first, rest)
		}
		w.wantDepths(0, 0)

		w.b.Put("Q", "d")
		w.c.Put("Q", "4")
		w.Cut(w.a, w.c)
		c = w.consume(w.a, gathered, 0)
		got, err := c.drain(10)
		w.wantFailure(err, sdk.ReasonPointUnavailable, "more messages at C")
		if got != "d" {
			w.Errorf("gathered %q", got)
		}
		w.Mend(w.a, w.c)
		c.Credit(c.id, 10)
		c.want("4")
	})
}

func TestAPointsRefusalsReachTheConsumer(t *testing.T) {
	inCluster(t, "", func(w *world) {
		try := func(from sdk.Source) error {
			_, err := w.a.Session().Consume(w.Context(), from, sdk.ConsumerOptions{})
			return err
		}
		w.wantFailure(try(sdk.Source{Queue: "Q", Selector: "props.kind == 1"}), sdk.ReasonSelectionUnavailable, "not installed")
		c := w.consume(w.a, gathered, 10)
		w.wantFailure(try(sdk.Source{Queue: "Q", Gather: true, Exclusive: true}), sdk.ReasonInUse, "at B")

		other, err := w.a.QueueManager.Connect(w.Context(), rights.Principal{Unrestricted: true}, sdk.ConnectOptions{LocalPoints: true})
		w.check(err)
		_, err = other.Consume(w.Context(), gathered, sdk.ConsumerOptions{})
		w.wantFailure(err, sdk.ReasonPointUnavailable, "limited to local points")

		w.b.MQSC("ALTER QLOCAL(Q) GET(DISABLED)")
		w.c.Put("Q", "1")
		c.want("1")
		w.c.MQSC("ALTER QLOCAL(Q) GET(DISABLED)")
		events := c.events()
		if len(events) != 1 || events[0].Kind != sdk.Ended {
			w.Fatalf("with every point get-inhibited came %+v", events)
		}
		w.wantFailure(events[0].Err, sdk.ReasonGetInhibited, "GET(DISABLED)")
	})
}

func TestRightsAreCheckedAtTheConsumersBroker(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.check(w.a.Authority.AddUser(w.Context(), auth.User{Name: "app", Certificates: []string{"app"}}, "", false))
		w.a.MQSC("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('app') AUTHADD(CONNECT)")
		s, err := w.a.QueueManager.Connect(w.Context(), rights.Principal{User: "app"}, sdk.ConnectOptions{})
		w.check(err)
		_, err = s.Consume(w.Context(), queue, sdk.ConsumerOptions{})
		w.wantFailure(err, sdk.ReasonNotAuthorized, "GET")
		_, err = s.Resolve(w.Context(), sdk.Destination{Queue: "Q"})
		w.wantFailure(err, sdk.ReasonNotAuthorized, "PUT")

		w.a.MQSC("SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(GET)")
		id, err := s.Consume(w.Context(), queue, sdk.ConsumerOptions{})
		w.check(err)
		w.a.MQSC("SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHRMV(GET)")
		w.wantFailure(consumer{s, w, id}.want("")[0].Err, sdk.ReasonNotAuthorized, "GET")
	})
}

type frame []byte

func (f *frame) MarshalBinary() ([]byte, error)    { return *f, nil }
func (f *frame) UnmarshalBinary(data []byte) error { *f = data; return nil }

type carrier struct{ pipe *network.Pipe[frame, frame] }

func (c carrier) Send(data []byte) error   { return c.pipe.Send(data) }
func (c carrier) Receive() ([]byte, error) { return c.pipe.Receive() }

func TestAnotherMemberCanOnlyConsumeAndOnlyFromSharedQueues(t *testing.T) {
	inCluster(t, "", func(w *world) {
		w.b.MQSC("DEFINE QLOCAL(PRIVATE)")
		b := rpc.NewBrokerOver(func(ctx context.Context) (rpc.Carrier, error) {
			pipe, err := network.Stream[frame, frame]("points.get").Open(ctx, w.a.Node, network.Target{Broker: "B"})
			return carrier{pipe}, err
		})
		defer b.Close()
		s, err := b.Connect(w.Context(), sdk.ConnectOptions{})
		w.check(err)
		_, err = s.Consume(w.Context(), sdk.Source{Queue: "PRIVATE"}, sdk.ConsumerOptions{})
		w.wantFailure(err, sdk.ReasonUnknownObject, "B has no point")
		_, err = s.Subscribe(w.Context(), sdk.Subscription{Topic: "#"}, sdk.ConsumerOptions{})
		w.wantFailure(err, sdk.ReasonNotAuthorized, "only consume")
		_, err = s.Resolve(w.Context(), sdk.Destination{Queue: "PRIVATE"})
		w.wantFailure(err, sdk.ReasonNotAuthorized, "only consume")

		answer := make(chan error, 1)
		done := func(_ []sdk.Result, err error) { answer <- err }
		s.Commit(w.Context(), sdk.Transaction{Publisher: "TX", Sends: []sdk.Send{{Queue: "PRIVATE"}}}, done)
		w.wantFailure(<-answer, sdk.ReasonNotAuthorized, "only consume")
		s.Commit(w.Context(), sdk.Transaction{Publisher: "TX", Settlements: []sdk.Settlement{{Tag: 1}}}, done)
		w.wantFailure(<-answer, sdk.ReasonUnknownHandle, "delivery 1")
	})
}

func TestGatheringThroughRandomCutsHandsOverEachMessageOnceInOrder(t *testing.T) {
	inCluster(t, "", func(w *world) {
		const perPoint = 400
		random, points := rand.New(rand.NewPCG(1, 2)), []*networktest.Broker{w.b, w.c}
		for _, point := range points {
			var numbers []string
			for n := range perPoint {
				numbers = append(numbers, strconv.Itoa(n))
			}
			point.Put("Q", numbers...)
		}
		c, next := w.consume(w.a, gathered, 20), map[string]int{}
		ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
		defer cancel()
		var answers []<-chan error
		for next["B"]+next["C"] < 2*perPoint {
			events, err := c.Receive(ctx)
			w.check(err)
			for _, event := range events {
				m := event.Message
				if string(m.Body) != strconv.Itoa(next[m.Origin]) {
					w.Fatalf("message %s of %s came where %d was due", m.Body, m.Origin, next[m.Origin])
				}
				next[m.Origin]++
				answers = append(answers, c.settle(sdk.Ack, event))
				c.Credit(c.id, 1)
				if random.IntN(25) == 0 {
					point := points[random.IntN(2)]
					w.Cut(w.a, point)
					w.Mend(w.a, point)
				}
			}
		}
		for _, answer := range answers {
			w.check(<-answer)
		}
		c.want("")
		w.wantDepths(0, 0)
	})
}
