package broker_test

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/channel"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

func (r *rig) browse(name string) (messages []*sdk.Message) {
	c := r.connect()
	c.consume(sdk.Source{Queue: name, Browse: true}, 100_000)
	for _, event := range c.events() {
		messages = append(messages, event.Message)
	}
	r.check(c.Close(r.Context(), sdk.CloseOptions{}))
	return messages
}

func streamingTo(name string, must bool) func(*format.QueueDefinition) {
	return func(d *format.QueueDefinition) { d.StreamQueue, d.MustStream = name, must }
}

func TestAStreamQueueGetsACopy(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", streamingTo("AUDIT", false))
		r.defineQueue("AUDIT", streamingTo("Q", false), func(d *format.QueueDefinition) { d.MaxDepth = 2 })
		r.defineQueue("REPLY")
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t", Level: 1, Queue: "Q"}, false))
		c, first := r.connect(), asking(put("Q", "put"), "COD", 2048)
		first.Expiry, first.Message.Annotations = time.Minute, map[string][]byte{format.StreamedAnnotation: {1}}
		c.send(first, publish("t", "published"), put("Q", "no room"))
		r.wantDepth("Q", 3)
		if stored := r.storedKeys(format.KindMessage); stored != 3 || r.LogNotices() != 1 {
			r.Errorf("%d messages are stored, or the lost copy is not logged", stored)
		}
		original := r.browse("Q")[0]
		r.pass(time.Hour)
		r.crash()
		c = r.connect()
		c.consume(sdk.Source{Queue: "AUDIT"}, 10)
		copies := c.want("put", "published")
		if m := copies[0].Message; !bytes.Equal(m.ID, original.ID) || !m.ExpiresAt.IsZero() {
			r.Errorf("the copy is %+v", m)
		}
		c.settle(sdk.Ack, copies...)
		r.wantDepth("REPLY", 0)
	})
}

func TestMustDupRefusesWhatItCannotCopy(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", streamingTo("AUDIT", true))
		c := r.connect()
		r.wantReason(c.try(put("Q", "1")).Err, sdk.ReasonUnknownObject)
		r.defineQueue("AUDIT", func(d *format.QueueDefinition) { d.MaxDepth = 2 })
		c.send(put("Q", "1"))
		_, err := c.commit(sdk.Transaction{Sends: []sdk.Send{put("Q", "2"), put("Q", "3")}})
		if r.wantReason(err, sdk.ReasonQueueFull); !strings.Contains(err.Error(), "STREAMQ AUDIT") {
			r.Errorf("the cause is not named in: %v", err)
		}
		r.defineQueue("AUDIT", func(d *format.QueueDefinition) { d.PutDisabled = true })
		r.defineQueue("FROM")
		c.send(put("FROM", "4"))
		_, err = r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "Q"}, "")
		r.wantReason(err, sdk.ReasonPutInhibited)
		r.wantDepth("Q", 1)
		r.wantDepth("AUDIT", 1)
	})
}

func TestStreamingToATopicMakesNoLoop(t *testing.T) {
	runRig(t, func(r *rig) {
		r.check(r.DefineTopic(r.Context(), format.TopicDefinition{Name: "T", Topic: "t"}, false))
		r.defineQueue("ALIAS", func(d *format.QueueDefinition) { d.Type, d.Target, d.TargetIsTopic = format.AliasQueue, "T", true })
		r.defineQueue("Q", streamingTo("ALIAS", true))
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t", Level: 1, Queue: "Q"}, false))
		c := r.connect()
		c.subscribe(sdk.Subscription{Topic: "t", Selector: "JMSPriority = 0"})
		c.send(once(put("Q", "1"), "id"))
		c.want("1")
		r.wantDepth("Q", 2)
	})
}

func TestAStreamCopyIsNotRetained(t *testing.T) {
	runRig(t, func(r *rig) {
		r.check(r.DefineTopic(r.Context(), format.TopicDefinition{Name: "T", Topic: "audit"}, false))
		r.defineQueue("ALIAS", func(d *format.QueueDefinition) { d.Type, d.Target, d.TargetIsTopic = format.AliasQueue, "T", true })
		r.defineQueue("Q", streamingTo("ALIAS", true))
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t", Level: 1, Queue: "Q"}, false))
		c, price := r.connect(), publish("t", "price")
		price.Message.Retain = true
		c.subscribe(sdk.Subscription{Topic: "audit"})
		c.send(price)
		if c.want("price"); r.Status().Retained != 1 {
			r.Errorf("%d publications are retained", r.Status().Retained)
		}
	})
}

func TestAStreamCopyExpiresAsItsAliasSays(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("AUDIT")
		r.defineQueue("ALIAS", func(d *format.QueueDefinition) {
			d.Type, d.Target, d.MaxExpiry = format.AliasQueue, "AUDIT", time.Minute
		})
		r.defineQueue("Q", streamingTo("ALIAS", true))
		r.connect().send(put("Q", "1"))
		r.wantDepth("AUDIT", 1)
		r.pass(time.Minute)
		r.wantDepth("AUDIT", 0)
	})
}

func TestATemporaryQueueIsNoStreamQueue(t *testing.T) {
	runRig(t, func(r *rig) {
		c := r.connect()
		temporary := must(c.CreateQueue(r.Context(), "", ""))
		r.defineQueue("BACKOUT", streamingTo(temporary, false))
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.BackoutQueue = "BACKOUT" })
		c.consume(sdk.Source{Queue: temporary}, 1)
		c.consume(sdk.Source{Queue: "Q"}, 1)
		c.send(put("Q", "poison"))
		c.settle(sdk.Reject, c.want("poison")...)
		c.want()
		r.wantDepth("BACKOUT", 1)
	})
}

func TestMovingAStreamCopyNeedsNoRoomForAnother(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", streamingTo("AUDIT", true))
		r.defineQueue("AUDIT", func(d *format.QueueDefinition) { d.MaxDepth = 1 })
		r.connect().send(put("Q", "1"))
		_, err := r.MoveMessages(r.Context(), transfer.Move{From: "AUDIT", To: "Q"}, "")
		r.check(err)
		r.wantDepth("AUDIT", 0)
	})
}

func asking(send sdk.Send, report string, option int64) sdk.Send {
	send.Message.ReplyTo.Queue = "REPLY"
	return with(send, "JMS_IBM_Report_"+report, option)
}

func (c caller) wantReport(feedback int64, about []byte, body string) {
	c.rig.Helper()
	events := c.want(body)
	if m := events[0].Message; m.Properties["JMS_IBM_Feedback"] != feedback || !bytes.Equal(m.CorrelationID, about) {
		c.rig.Fatalf("the report has %v, and is about %q", m.Properties, m.CorrelationID)
	}
	c.settle(sdk.Ack, events...)
}

func TestEachKindOfReport(t *testing.T) {
	for _, persistent := range []bool{true, false} {
		runRig(t, func(r *rig) {
			r.defineQueue("Q", func(d *format.QueueDefinition) { d.BackoutQueue = "BACKOUT" })
			r.defineQueue("BACKOUT")
			r.defineQueue("REPLY")
			sender, receiver, long := r.connect(), r.connect(), strings.Repeat("x", 150)
			sender.consume(sdk.Source{Queue: "REPLY"}, 100)
			all := asking(asking(asking(asking(put("Q", long), "COA", 256), "COD", 6144), "Expiration", 14680064), "Exception", 16777216)
			all.Message.Persistent, all.Expiry = persistent, time.Minute

			id := sender.try(all).MessageID
			sender.wantReport(259, id, "")
			r.pass(time.Minute)
			sender.wantReport(258, id, long)

			receiver.consume(sdk.Source{Queue: "Q"}, 100)
			id = sender.try(all).MessageID
			sender.wantReport(259, id, "")
			receiver.settle(sdk.Return, receiver.want(long)...)
			sender.want()
			receiver.settle(sdk.Ack, receiver.want(long)...)
			sender.wantReport(260, id, long[:100])

			id = sender.try(all).MessageID
			sender.wantReport(259, id, "")
			receiver.settle(sdk.Reject, receiver.want(long)...)
			sender.wantReport(int64(sdk.ReasonBackoutThreshold), id, "")
			if p := r.browse("BACKOUT")[0].Properties; p[sdk.DeadLetterReasonProperty] != int64(sdk.ReasonBackoutThreshold) || p[sdk.DeadLetterQueueProperty] != "Q" {
				r.Errorf("the dead letter has %v", p)
			}
			r.pass(time.Minute)
			sender.want()
			r.wantNothingLeft()
		})
	}
}

func TestAReportSurvivesACrashAfterAnyCommit(t *testing.T) {
	for lastCommit := range int32(3) {
		runRig(t, func(r *rig) {
			r.defineQueue("Q")
			r.defineQueue("REPLY")
			c := r.connect()
			c.send(asking(put("Q", "order"), "COD", 2048))
			c.consume(sdk.Source{Queue: "Q"}, 1)
			held := c.want("order")
			r.crashAfter(lastCommit, func() { c.Settle(settlements(sdk.Ack, held...), nil) })
			r.pass(0)
			if left, reports := r.depth("Q"), r.depth("REPLY"); left+reports != 1 || lastCommit > 0 && left > 0 {
				r.Errorf("after commit %d there are %d messages and %d reports", lastCommit, left, reports)
			}
		})
	}
}

func TestAReportWaitsUntilTheBrokerKnowsItsCluster(t *testing.T) {
	runRig(t, func(r *rig) {
		isMember := func(name string) bool { return name == "QM2" }
		r.table.SetMembers(isMember)
		r.defineQueue("Q")
		send := asking(put("Q", "order"), "Expiration", 2097152)
		send.Expiry, send.Message.ReplyTo.Broker = time.Minute, "QM2"
		r.connect().send(send)
		r.check(r.Close(r.Context()))
		time.Sleep(time.Hour)
		r.ready = make(chan struct{})
		r.open()
		r.pass(0)
		r.table.SetMembers(isMember)
		close(r.ready)
		r.pass(0)
		r.wantDepth(format.ClusterTransmitPrefix+"QM2", 1)
	})
}

func TestSpilledMessagesReportTheirExpiry(t *testing.T) {
	runRigWithMemory(t, 1<<20, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("REPLY")
		c, send := r.connect(), asking(put("Q", strings.Repeat("x", 2000)), "Expiration", 2097152)
		send.Message.Persistent, send.Expiry = false, time.Minute
		for range 20 {
			c.send(slices.Repeat([]sdk.Send{send}, 50)...)
		}
		if r.pass(0); r.Status().SpilledBytes == 0 {
			r.Fatal("nothing has been spilled")
		}
		r.pass(2 * time.Minute)
		r.wantDepth("REPLY", 1000)
	})
}

func TestReportsGoOnlyWhereTheirSenderMayPut(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("REPLY")
		r.defineQueue("DEAD")
		r.setDeadLetterQueue("DEAD")
		r.grant("ann PUT Q")
		ann, send := r.login("ann"), asking(put("Q", "order"), "COD", 2048)
		rights.Sender{Principal: rights.Principal{Unrestricted: true}}.Sign(&send.Message)
		r.wantReason(ann.try(send).Err, sdk.ReasonNotAuthorized)
		r.wantReason(ann.try(with(put("Q", ""), "JMS_IBM_Report_COA", "256")).Err, sdk.ReasonMissingReplyTo)
		r.wantReason(ann.try(asking(put("Q", ""), "COA", 1)).Err, sdk.ReasonReportOptions)

		r.grant("ann PUT Q", "ann PUT REPLY")
		r.Reauthorize()
		ann.send(send, send)
		c := r.connect()
		c.consume(sdk.Source{Queue: "Q"}, 2)
		held := c.want("order", "order")
		c.settle(sdk.Ack, held[0])
		if reports := r.browse("REPLY"); len(reports) != 1 || reports[0].User != "ann" {
			r.Fatalf("the reports are %+v", reports)
		}
		r.grant()
		c.settle(sdk.Ack, held[1])
		r.pass(0)
		r.wantDepth("REPLY", 1)
		r.wantDepth("DEAD", 0)
	})
}

func TestAReportLosesTheRightsOfABrokerThatWasOpen(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("REPLY")
		anyone := caller{must(r.Connect(r.Context(), rights.Principal{Unrestricted: true, Anonymous: true}, sdk.ConnectOptions{})), r}
		anyone.send(asking(put("Q", "order"), "COD", 14336))
		r.grant() // which is not open
		c := r.connect()
		c.consume(sdk.Source{Queue: "Q"}, 1)
		c.settle(sdk.Ack, c.want("order")...)
		r.pass(0)
		r.wantDepth("REPLY", 0)
	})
}

func TestArrivalIsReportedBeforeDelivery(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("REPLY")
		c, send := r.connect(), asking(asking(sdk.Send{Queue: "Q"}, "COA", 256), "COD", 2048)
		c.Credit(must(c.Consume(r.Context(), sdk.Source{Queue: "Q"}, sdk.ConsumerOptions{AutoAck: true})), 1)
		c.send(send)
		c.want("")
		if reports := r.browse("REPLY"); len(reports) != 2 || reports[0].Properties["JMS_IBM_Feedback"] != int64(259) {
			r.Errorf("the first of %d reports has %v", len(reports), reports[0].Properties)
		}
	})
}

func TestAReportDoesNotKeepItsMessageInMemory(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("REPLY")
		c := r.connect()
		// A message that has been read from a frame or a file has all its parts in one buffer.
		buffer := func() weak.Pointer[byte] {
			send, buffer := asking(sdk.Send{Queue: "Q"}, "COA", 768), make([]byte, 1<<20)
			send.Message.ID, send.Message.Body = buffer[:24], buffer[24:]
			c.send(send)
			return weak.Make(&buffer[0])
		}()
		r.check(r.ClearQueue(r.Context(), "Q"))
		c.send(asking(sdk.Send{Queue: "Q"}, "COA", 256)) // The broker may keep the last that it dealt with.
		r.pass(0)
		r.wantDepth("REPLY", 2)
		if runtime.GC(); buffer.Value() != nil {
			r.Error("the message is still in memory")
		}
	})
}

func TestNoDeadLetterIsReplayedToAQueueOfTheBrokers(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("REPLY")
		r.defineQueue("DEAD")
		r.setDeadLetterQueue("DEAD")
		r.connect().send(asking(put("Q", "order"), "COA", 256))
		admin := rights.Principal{Unrestricted: true}
		inbound := must(r.table.OpenInbound(r.Context(), admin, format.Source{Broker: "QM2", Queue: "QM1"}, "QM2.QM1", ""))
		defer inbound.Close()
		stray := channel.Message{Message: &sdk.Message{Persistent: true}, Header: &format.TransmissionHeader{Broker: "QM1", Queue: format.PendingQueue}}
		must(inbound.Accept(r.Context(), []channel.Message{stray}, 1, func(int, error) {}))
		r.wantDepth("DEAD", 1)
		must(r.ReplayDeadLetters(r.Context(), admin, "DEAD", func(sdk.DeadLetter) bool { return true }))
		r.pass(0)
		r.wantDepth("DEAD", 1)
	})
}

func TestAMoveSkipsNothingWhenABrowserLeaves(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("FROM")
		r.defineQueue("TO")
		c := r.connect()
		id := c.consume(sdk.Source{Queue: "FROM", Browse: true}, 0)
		c.send(put("FROM", "1"), put("FROM", "2"))
		r.engine.afterNextMatch(func() error { return c.Detach(r.Context(), id) })
		if moved := must(r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "TO"}, "JMSPriority = 0")); moved != 2 {
			r.Errorf("%d of 2 are moved", moved)
		}
	})
}

func TestMovingChangesNothingButTheQueue(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("FROM")
		r.defineQueue("TO", func(d *format.QueueDefinition) { d.MaxDepth = 1500 })
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t/#", Level: 1, Queue: "FROM", UserData: "data"}, false))
		c := r.connect()
		var batch []sdk.Send
		for n := range 2000 {
			send := with(publish("t/x", strconv.Itoa(n)), "n", int64(n))
			send.Expiry, send.Message.Persistent = time.Hour, n%3 > 0
			batch = append(batch, send)
		}
		c.send(batch...)
		id := c.consume(sdk.Source{Queue: "FROM"}, 2)
		c.settle(sdk.Return, c.want("0", "1")[1])
		before := r.browse("FROM")
		r.pass(time.Minute)

		if moved := must(r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "TO", Count: 700}, "n < 1000")); moved != 700 {
			r.Fatalf("%d are moved", moved)
		}
		moved, err := r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "TO"}, "")
		if r.wantReason(err, sdk.ReasonQueueFull); moved != 800 || !reflect.DeepEqual(r.browse("TO"), before[:1500]) {
			r.Errorf("%d more are moved, or they have changed", moved)
		}
		r.check(c.Detach(r.Context(), id))
		r.wantDepth("FROM", 500)
		_, err = r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "FROM"}, "")
		r.wantReason(err, sdk.ReasonInvalidDestination)
	})
}

func TestACrashLeavesEachMovedMessageOnOneQueue(t *testing.T) {
	for lastCommit := range int32(4) {
		runRig(t, func(r *rig) {
			r.defineQueue("FROM")
			r.defineQueue("TO")
			delayed := put("FROM", "delayed")
			delayed.Delay = time.Hour
			r.connect().send(append(slices.Repeat([]sdk.Send{put("FROM", "m")}, 1199), delayed)...)
			r.crashAfter(lastCommit, func() { _, _ = r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "TO"}, "") })
			r.wantDepth("TO", 1200-r.depth("FROM"))
			must(r.MoveMessages(r.Context(), transfer.Move{From: "FROM", To: "TO"}, ""))
			if r.wantDepth("TO", 1200); len(r.browse("TO")) != 1199 {
				r.Error("the delayed message is ready early")
			}
		})
	}
}
