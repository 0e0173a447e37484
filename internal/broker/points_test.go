package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/channel"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

// partition gives the queue Q these points. QM1 is the rig's own.
func (r *rig) partition(points ...routing.Point) {
	r.table.SetMembers(func(string) bool { return true })
	r.table.SetPoints(map[string][]routing.Point{"Q": points})
	synctest.Wait()
}

// at returns the bodies that are on a broker's point of Q, or on their way there.
func (r *rig) at(broker string) string {
	r.Helper()
	name := "Q"
	if broker != r.Name() {
		name = format.ClusterTransmitPrefix + broker
	}
	if _, exists := r.Queue(name); !exists {
		return ""
	}
	c := r.connect()
	defer c.Close(r.Context(), sdk.CloseOptions{})
	c.consume(sdk.Source{Queue: name, Browse: true}, 1000)
	return strings.Join(bodies(c.events()), "")
}

func (r *rig) wantSpread(qm1, qm2, qm3 string) {
	r.Helper()
	if got, want := []string{r.at("QM1"), r.at("QM2"), r.at("QM3")}, []string{qm1, qm2, qm3}; !slices.Equal(got, want) {
		r.Fatalf("the points have %q, want %q", got, want)
	}
}

func (c caller) putEach(queue, bodies string) {
	c.rig.Helper()
	for _, body := range bodies {
		c.send(put(queue, string(body)))
	}
}

func notFixed(q *format.QueueDefinition) { q.NotFixed = true }
func sharing(q *format.QueueDefinition)  { q.SharePuts = core.Yes }

func TestWhichPointTakesAMessage(t *testing.T) {
	for _, c := range []struct {
		name          string
		local         func(*format.QueueDefinition)
		two, three    routing.Point
		qm1, qm2, qm3 string
	}{
		{name: "equals take turns", qm2: "ace", qm3: "bdf"},
		{name: "by weight", two: routing.Point{Weight: 2}, three: routing.Point{Weight: 1}, qm2: "acdf", qm3: "be"},
		{name: "not one that is down", two: routing.Point{Condition: routing.PointDown}, qm3: "abcdef"},
		{name: "not one that is full", two: routing.Point{Condition: routing.PointFull, Rank: 9}, qm3: "abcdef"},
		{name: "not one that is busy", two: routing.Point{Condition: routing.PointBusy}, qm3: "abcdef"},
		{name: "not one that is inhibited", two: routing.Point{Condition: routing.PointInhibited}, qm3: "abcdef"},
		{name: "not one that is suspended", two: routing.Point{Suspended: true, Priority: 9}, qm3: "abcdef"},
		{name: "suspended before down", two: routing.Point{Suspended: true}, three: routing.Point{Condition: routing.PointDown}, qm2: "abcdef"},
		{name: "down before full", two: routing.Point{Condition: routing.PointFull}, three: routing.Point{Condition: routing.PointDown}, qm3: "abcdef"},
		{name: "priority", three: routing.Point{Priority: 1}, qm3: "abcdef"},
		{name: "priority only while up", three: routing.Point{Priority: 1, Condition: routing.PointDown}, qm2: "abcdef"},
		{name: "rank even while down", three: routing.Point{Rank: 1, Condition: routing.PointDown}, qm3: "abcdef"},
		{name: "local takes all", local: func(*format.QueueDefinition) {}, two: routing.Point{Rank: 9}, qm1: "abcdef"},
		{name: "local while it can", local: func(q *format.QueueDefinition) { q.MaxDepth = 2 }, qm1: "ab", qm2: "ce", qm3: "df"},
		{name: "local unless inhibited", local: func(q *format.QueueDefinition) { q.PutDisabled = true }, qm2: "ace", qm3: "bdf"},
		{name: "local as an equal", local: sharing, qm1: "ad", qm2: "be", qm3: "cf"},
	} {
		t.Run(c.name, func(t *testing.T) {
			runRig(t, func(r *rig) {
				c.two.Broker, c.two.NotFixed, c.three.Broker = "QM2", true, "QM3"
				points := []routing.Point{c.two, c.three}
				if c.local != nil {
					r.defineQueue("Q", notFixed, c.local)
					points = slices.Insert(points, 0, routing.Point{Broker: "QM1"})
				}
				r.partition(points...)
				r.connect().putEach("Q", "abcdef")
				r.wantSpread(c.qm1, c.qm2, c.qm3)
			})
		})
	}
}

func TestAProducerKeepsToItsPointAndTakesItsUnsentMessagesAlong(t *testing.T) {
	runRig(t, func(r *rig) {
		r.partition(routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		first, second := r.connect(), r.connect()
		first.putEach("Q", "ab")
		second.putEach("Q", "12")
		first.putEach("Q@QM2", "!")
		first.putEach("Q", "c")
		r.wantSpread("", "ab!c", "12")

		r.crash()
		r.partition(routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		first = r.connect()
		first.putEach("Q", "d")
		// The detour cannot read what is on its way to the store, so the next put finds it under way.
		resume := r.store.stall()
		e := first.start(put("Q", "e"))
		r.table.SetPoints(map[string][]routing.Point{"Q": {{Broker: "QM2", Condition: routing.PointDown}, {Broker: "QM3"}}})
		f := first.start(put("Q", "f"))
		resume()
		r.check((<-e)[0].Err)
		r.check((<-f)[0].Err)
		r.wantSpread("", "!", "12abcdef")

		r.partition(routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		first.putEach("Q", "g")
		r.wantSpread("", "!", "12abcdefg")
	})
}

func TestAMessageInDoubtStaysWithItsPoint(t *testing.T) {
	runRig(t, func(r *rig) {
		r.partition(routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		r.connect().putEach("Q", "abc")
		out := must(r.table.OpenOutbound(r.Context(), format.ClusterTransmitPrefix+"QM2", "TO.QM2", ""))
		synctest.Wait()
		for taken := 0; taken < 3; {
			taken += len(must(out.Take(r.Context())))
		}
		r.check(out.Prepare(1, format.ChannelSequence{Sequence: 1}, func(error) {}))
		r.partition(routing.Point{Broker: "QM2", Condition: routing.PointDown}, routing.Point{Broker: "QM3"})
		r.pass(0)
		out.Close(1)
		r.pass(0)
		r.wantSpread("", "a", "bc")
	})
}

func TestAPutFailsOnlyIfEveryPointRefuses(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(q *format.QueueDefinition) { q.MaxDepth = 1 })
		r.partition(routing.Point{Broker: "QM1"}, routing.Point{Broker: "QM2", Condition: routing.PointInhibited})
		c := r.connect()
		_, err := c.commit(sdk.Transaction{Sends: []sdk.Send{put("Q", "a"), put("Q", "b")}})
		r.wantReason(err, sdk.ReasonQueueFull)
		c.putEach("Q", "c")
		err = c.try(put("Q", "d")).Err
		r.wantReason(err, sdk.ReasonQueueFull)
		if want := "at QM1 it is at its MAXDEPTH or MAXFSIZE, and at QM2 it has PUT(DISABLED)"; !strings.Contains(err.Error(), want) {
			r.Errorf("%q lacks %q", err, want)
		}
		r.defineQueue("Q", func(q *format.QueueDefinition) { q.PutDisabled = true })
		r.wantReason(c.try(put("Q", "e")).Err, sdk.ReasonPutInhibited)
		r.wantSpread("c", "", "")
	})
}

func TestScopes(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", notFixed, sharing)
		for name, points := range map[string]string{"FAR": "QM2,QM3", "NOWHERE": "QM9"} {
			r.defineQueue(name, notFixed, func(q *format.QueueDefinition) { q.Type, q.Target, q.Points = format.AliasQueue, "Q", points })
		}
		r.partition(routing.Point{Broker: "QM1"}, routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		c, local := r.connect(), r.connect(sdk.ConnectOptions{LocalPoints: true})
		c.putEach("FAR", "abcd")
		c.putEach("Q@QM1", "ef")
		local.putEach("Q", "gh")
		r.wantReason(c.try(put("NOWHERE", "x")).Err, sdk.ReasonPointUnavailable)
		r.wantReason(local.try(put("FAR", "x")).Err, sdk.ReasonPointUnavailable)
		r.wantSpread("efgh", "ac", "bd")

		r.partition(routing.Point{Broker: "QM1"}, routing.Point{Broker: "QM2", Condition: routing.PointDown}, routing.Point{Broker: "QM3"})
		r.wantSpread("efgh", "", "bdac")

		r.defineQueue("REQUESTS")
		request := put("REQUESTS", "?")
		request.Message.ReplyTo.Queue = "Q"
		local.send(request)
		c.consume(sdk.Source{Queue: "REQUESTS"}, 1)
		if got := c.want("?")[0].Message.ReplyTo; got != (sdk.Address{Queue: "Q", Broker: "QM1"}) {
			r.Errorf("replies go to %+v", got)
		}
	})
}

func TestASubscriptionFeedsThePointsThatAreUp(t *testing.T) {
	runRig(t, func(r *rig) {
		r.partition(routing.Point{Broker: "QM2", NotFixed: true}, routing.Point{Broker: "QM3"})
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t", Queue: "Q", Level: 1}, false))
		c := r.connect()
		c.send(publish("t", "a"), publish("t", "b"))
		r.wantSpread("", "a", "b")
		r.partition(routing.Point{Broker: "QM2", NotFixed: true, Condition: routing.PointDown}, routing.Point{Broker: "QM3"})
		c.send(publish("t", "c"), publish("t", "d"))
		r.wantSpread("", "", "bacd")
	})
}

func TestAPointPassesOnWhatItCannotTake(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("DEAD")
		r.setDeadLetterQueue("DEAD")
		r.defineQueue("Q", func(q *format.QueueDefinition) { q.MaxDepth = 1 })
		r.partition(routing.Point{Broker: "QM1"}, routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		in := must(r.table.OpenInbound(r.Context(), rights.Principal{Unrestricted: true}, format.Source{Broker: "QM9", Queue: "X"}, "TO.QM1", ""))
		defer in.Close()
		arrive := func(body string, choice *format.Choice) {
			sent := channel.Message{Message: &sdk.Message{Body: []byte(body), Persistent: true}, Header: &format.TransmissionHeader{Broker: "QM1", Queue: "Q", Choice: choice}}
			must(in.Accept(r.Context(), []channel.Message{must(channel.DecodeMessage(sent.Append(nil)))}, 1, func(int, error) {}))
		}
		arrive("a", &format.Choice{})
		arrive("b", &format.Choice{Scope: "QM1,QM3"})
		arrive("c", &format.Choice{Refused: []string{"QM3"}})
		arrive("x", &format.Choice{Refused: []string{"QM2", "QM3"}})
		arrive("y", nil)
		r.wantSpread("a", "c", "b")
		r.wantDepth("DEAD", 2)

		r.check(r.DeleteQueue(r.Context(), "Q", true))
		arrive("d", &format.Choice{Scope: "QM1,QM3"})
		arrive("z", &format.Choice{Scope: "QM1"})
		r.wantSpread("", "c", "bd")
		replays := must(r.ReplayDeadLetters(r.Context(), rights.Principal{Unrestricted: true}, "DEAD", func(sdk.DeadLetter) bool { return true }))
		if got := fmt.Sprint(replays); got != fmt.Sprint([]transfer.Replay{{Queue: "Q", Count: 3}}) {
			r.Errorf("replayed %s", got)
		}
	})
}

func TestExplainingNamesThePointAndLeavesItsTurn(t *testing.T) {
	runRig(t, func(r *rig) {
		r.partition(routing.Point{Broker: "QM2"}, routing.Point{Broker: "QM3"})
		if x := must(r.Explain(r.Context(), rights.Principal{Unrestricted: true}, "", put("Q", "a"))); x.Queue != "Q" || x.Point != "QM2" {
			r.Errorf("explained as %s at %s", x.Queue, x.Point)
		}
		r.connect().putEach("Q", "a")
		r.wantSpread("", "a", "")
	})
}
