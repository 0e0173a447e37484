package partition_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// forward is a transaction that acknowledges deliveries, and puts their bodies on OUT.
func forward(events ...sdk.Event) sdk.Transaction {
	tx := sdk.Transaction{Settlements: settlements(sdk.Ack, events...)}
	for _, event := range events {
		tx.Sends = append(tx.Sends, sdk.Send{Queue: "OUT", Message: sdk.Message{Body: event.Message.Body, Persistent: true}})
	}
	return tx
}

// commit does not wait, even if the transaction sends.
func (c consumer) commit(tx sdk.Transaction) <-chan error {
	answer := make(chan error, 1)
	go c.Commit(c.w.Context(), tx, func(_ []sdk.Result, err error) { answer <- err })
	return answer
}

func inDoubt(b *networktest.Broker) []map[string]string { return b.Display("DISPLAY INDOUBT(*) ALL") }

func (w *world) awaitResolved() {
	w.Helper()
	networktest.Eventually(w.T, "nothing is in doubt", func() bool {
		w.pass(100 * time.Millisecond)
		return len(inDoubt(w.a))+len(inDoubt(w.b))+len(inDoubt(w.c)) == 0
	})
}

// contents browses a queue.
func (w *world) contents(at *networktest.Broker, queue string) (all []string) {
	for _, m := range at.Get(sdk.Source{Queue: queue, Browse: true}, at.Depth(queue)) {
		all = append(all, string(m.Body))
	}
	slices.Sort(all)
	return all
}

func (w *world) wantContents(at *networktest.Broker, queue, letters string) {
	w.Helper()
	if got := strings.Join(w.contents(at, queue), ""); got != letters {
		w.Fatalf("%s at %s has %q, want %q", queue, at.Name, got, letters)
	}
}

var atB = sdk.Source{Queue: "AT.B"}

// transacting runs a test in a world where A has OUT, and AT.B for B's point.
func transacting(t *testing.T, attributes string, test func(w *world)) {
	inCluster(t, attributes, func(w *world) {
		w.a.MQSC("DEFINE QLOCAL(OUT) MAXDEPTH(999999)\nDEFINE QALIAS(AT.B) TARGET(Q) POINTS(B)")
		test(w)
	})
}

func TestATransactionSettlesAtEveryPointAndHere(t *testing.T) {
	transacting(t, "", func(w *world) {
		w.b.MQSC("DEFINE QLOCAL(OUT)\nDEFINE QLOCAL(LOCAL)")
		w.b.Put("Q", "a", "b")
		w.c.Put("Q", "1", "2")
		w.b.Put("LOCAL", "x")
		c := w.consume(w.b, gathered, 2)
		// A second consumer has messages of its own from the same points.
		for _, from := range []sdk.Source{gathered, {Queue: "LOCAL"}} {
			id, err := c.Consume(w.Context(), from, sdk.ConsumerOptions{})
			w.check(err)
			c.Credit(id, 10)
		}
		held := c.events()
		c.Credit(c.id, 10)
		held = append(held, c.events()...)
		w.check(<-c.commit(forward(held...)))
		if left := len(inDoubt(w.b)) + len(inDoubt(w.c)) + w.b.Depth("Q") + w.c.Depth("Q") + w.b.Depth("LOCAL"); left > 0 {
			w.Errorf("%d messages or transactions are left when the commit is answered", left)
		}
		w.wantContents(w.b, "OUT", "12abx")
		w.wantFailure(<-c.commit(forward(held...)), sdk.ReasonUnknownHandle, "already settled")
	})
}

func TestARefusedTransactionLeavesItsDeliveriesUnsettled(t *testing.T) {
	transacting(t, "", func(w *world) {
		w.a.MQSC("ALTER QLOCAL(OUT) MAXDEPTH(1)")
		w.b.Put("Q", "a", "b")
		c := w.consume(w.a, atB, 10)
		held := c.want("ab")
		w.wantFailure(<-c.commit(forward(held...)), sdk.ReasonQueueFull, "none was sent")
		if left := inDoubt(w.b); left != nil {
			w.Errorf("still in doubt: %v", left)
		}
		w.check(<-c.commit(forward(held[0])))
		w.check(<-c.settle(sdk.Return, held[1]))
		if count := c.want("b")[0].Message.BackoutCount; count != 1 {
			w.Errorf("a message that was rolled back has backout count %d", count)
		}
		w.wantContents(w.a, "OUT", "a")
		w.wantDepths(1, 0)
	})
}

func TestATransactionAppliesEveryOutcome(t *testing.T) {
	transacting(t, "BOQNAME(BAD)", func(w *world) {
		w.b.MQSC("DEFINE QLOCAL(BAD)")
		w.b.Put("Q", each("abcd")...)
		c := w.consume(w.a, atB, 4)
		held := c.want("abcd")
		w.check(<-c.commit(sdk.Transaction{Settlements: slices.Concat(
			settlements(sdk.Ack, held[0]), settlements(sdk.Reject, held[1]), settlements(sdk.Return, held[2]), settlements(sdk.Release, held[3]),
			settlements(sdk.Ack, held[2]), // Its first outcome counts.
		)}))
		c.Credit(c.id, 4)
		again := c.want("cd")
		if returned, released := again[0].Message.BackoutCount, again[1].Message.BackoutCount; returned != 1 || released != 0 {
			w.Errorf("the backout counts are %d and %d", returned, released)
		}
		w.wantContents(w.b, "BAD", "b")

		// Putting messages back needs no point.
		w.Cut(w.a, w.b)
		w.check(<-c.commit(sdk.Transaction{Settlements: settlements(sdk.Return, again...)}))
		w.wantDepths(2, 0)
	})
}

func TestATransactionBacksOutWhatABrokenLinkHasTakenBack(t *testing.T) {
	transacting(t, "", func(w *world) {
		w.b.Put("Q", "a", "b")
		c := w.consume(w.a, atB, 10)
		held := c.want("ab")
		w.Cut(w.a, w.b)
		w.wantFailure(<-c.commit(forward(held[0])), sdk.ReasonBackedOut, "Q at B")
		w.check(<-c.settle(sdk.Return, held[0]))
		w.Mend(w.a, w.b)
		// The consumer has held b throughout, and the point has given it that again.
		w.check(<-c.commit(forward(c.want("a")[0], held[1])))
		w.wantContents(w.a, "OUT", "ab")
		w.wantDepths(0, 0)
	})
}

func TestACommitWithoutSendsDoesNotWaitForThePoint(t *testing.T) {
	transacting(t, "", func(w *world) {
		disk := w.tap(w.b)
		w.b.Put("Q", "a", "b")
		c := w.consume(w.a, atB, 10)
		held := c.want("ab")
		resume := disk.stallAt(w.Context(), writes("PREPARED TRANSACTION"))
		answer, tx := make(chan error, 1), sdk.Transaction{Settlements: settlements(sdk.Ack, held[0])}
		began := time.Now()
		c.Commit(w.Context(), tx, func(_ []sdk.Result, err error) { answer <- err })
		if !time.Now().Equal(began) { // The simulated clock moves only while everything waits.
			w.Error("Commit has waited")
		}
		w.pass(time.Second)
		w.wantFailure(<-c.commit(tx), sdk.ReasonUnknownHandle, "in another transaction")
		// The client changes its mind too late for the point, and in time for the decision.
		returned := c.settle(sdk.Return, held[0])
		resume()
		w.wantFailure(<-answer, sdk.ReasonUnknownHandle, "already settled")
		w.check(<-returned)
		c.want("a")
	})
}

func TestAPointIsToldNothingUntilTheDecisionIsOnDisk(t *testing.T) {
	transacting(t, "", func(w *world) {
		disk := w.tap(w.a)
		w.b.Put("Q", "a")
		c := w.consume(w.a, atB, 10)
		resume := disk.stallAt(w.Context(), writes("COMMITTED TRANSACTION"))
		answer := c.commit(forward(c.want("a")...))
		w.pass(time.Minute)
		if waiting := inDoubt(w.b); len(waiting) != 1 || waiting[0]["PROBLEM"] != "" || len(answer) > 0 {
			w.Fatalf("B has %v in doubt, and the commit %d answers", waiting, len(answer))
		}
		w.wantDepths(1, 0)
		resume()
		w.check(<-answer)
		w.wantDepths(0, 0)
	})
}

// interrupt leaves a transaction prepared at B, with the link cut. At A it has committed, or A has crashed before it could.
func (w *world) interrupt(commits bool, transaction func(consumer) sdk.Transaction) (id string) {
	w.Helper()
	disk := w.tap(w.a)
	c := w.consume(w.a, atB, 0)
	tx := transaction(c)
	disk.at(writes("COMMITTED TRANSACTION"), false, func() {
		if w.Cut(w.a, w.b); !commits {
			disk.fail()
		}
	})
	if err := <-c.commit(tx); (err == nil) != commits {
		w.Fatalf("the commit gave %v", err)
	}
	disk.restart()
	w.pass(5 * time.Second)
	return inDoubt(w.b)[0]["INDOUBT"]
}

func forwarding(letters string) func(consumer) sdk.Transaction {
	return func(c consumer) sdk.Transaction {
		c.Credit(c.id, len(letters))
		return forward(c.want(letters)...)
	}
}

func message(body string, properties map[string]any) sdk.Send {
	return sdk.Send{Queue: "Q", Message: sdk.Message{Body: []byte(body), Persistent: true, Properties: properties, ReplyTo: sdk.Address{Queue: "REPORTS"}}}
}

func TestAMessageInDoubtHoldsUpOnlyItsGroupEvenAfterARestart(t *testing.T) {
	transacting(t, "BOTHRESH(1) BOQNAME(BAD)", func(w *world) {
		w.b.MQSC("DEFINE QLOCAL(BAD)")
		group := map[string]any{sdk.GroupProperty: "g"}
		w.b.Send(message("a", group), message("b", group), message("c", nil))
		w.interrupt(false, forwarding("a"))
		w.b.Restart()
		local := w.consume(w.b, queue, 10)
		w.check(<-local.settle(sdk.Ack, local.want("c")...))
		w.Mend(w.a, w.b)
		w.awaitResolved()
		w.pass(time.Second)
		local.want("ab")
		w.wantContents(w.a, "OUT", "")
	})
}

func TestACommitThatOutlivesItsSessionReportsAndRejects(t *testing.T) {
	transacting(t, "BOQNAME(BAD)", func(w *world) {
		w.b.MQSC("DEFINE QLOCAL(BAD)\nDEFINE QLOCAL(REPORTS)")
		cod := map[string]any{"JMS_IBM_Report_COD": int64(7 * 0x800)}
		urgent, volatile := message("a", cod), message("c", cod)
		urgent.Message.Priority, urgent.ExplicitPriority = 9, true
		volatile.Message.Persistent, volatile.ExplicitPersistence = false, true
		w.b.Send(urgent, message("b", cod), volatile, message("d", cod), message("e", cod))
		w.interrupt(true, func(c consumer) sdk.Transaction {
			tx := forwarding("abcd")(c)
			tx.Settlements[3].Outcome = sdk.Reject
			return tx
		})
		w.wantContents(w.b, "REPORTS", "")
		w.Mend(w.a, w.b)
		w.awaitResolved()
		w.wantContents(w.b, "REPORTS", "abc")
		w.wantContents(w.b, "BAD", "d")
		w.wantContents(w.b, "Q", "e")
	})
}

func TestACountOfMissedMessagesIsHeardOnce(t *testing.T) {
	for name, commits := range map[string]bool{"committed": true, "backed out": false} {
		t.Run(name, func(t *testing.T) {
			transacting(t, "MAXDEPTH(2)", func(w *world) {
				w.b.MQSC("DEFINE TOPIC(T) TOPICSTR('t') PMSGDLV(ALLAVAIL) USEDLQ(NO)\nDEFINE SUB(S) TOPICSTR('t') DEST(Q) DESTQMGR(B)")
				for _, body := range each("abc") {
					w.b.Send(sdk.Send{Message: sdk.Message{Topic: "t", Body: []byte(body), Persistent: true}})
				}
				w.interrupt(commits, func(c consumer) sdk.Transaction {
					c.Credit(c.id, 1)
					held := c.want("a")
					if missed := held[0].Message.Properties[sdk.MissedProperty]; missed != int64(1) {
						w.Fatalf("the first delivery tells of %v missed", missed)
					}
					return forward(held...)
				})
				w.b.Restart()
				w.Mend(w.a, w.b)
				w.awaitResolved()
				if missed := w.b.Get(queue, 1)[0].Properties[sdk.MissedProperty]; (missed == nil) != commits {
					w.Errorf("the next delivery tells of %v missed", missed)
				}
			})
		})
	}
}

func TestANumberedTransactionIsAppliedOnce(t *testing.T) {
	transacting(t, "", func(w *world) {
		w.b.Put("Q", "a", "b")
		var first sdk.Transaction
		w.interrupt(true, func(c consumer) sdk.Transaction {
			first = forwarding("a")(c)
			first.Publisher, first.Sequence = "till", 1
			return first
		})
		w.Mend(w.a, w.b)
		// The client's next connection has that tag too, for another message.
		c := w.consume(w.a, atB, 1)
		held := c.want("b")
		w.check(<-c.commit(first))
		w.awaitResolved()
		w.wantDepths(1, 0)
		w.check(<-c.commit(forward(held...)))
		w.wantContents(w.a, "OUT", "ab")
	})
}

func (w *world) wantRefusal(at *networktest.Broker, user, command string, reason sdk.Reason) {
	w.Helper()
	w.check(at.Admin.Run(w.Context(), rights.Principal{User: user, Unrestricted: user == ""}, command, func(r sdk.Reply) error {
		if r.Reason != reason {
			w.Errorf("%s gave %+v, want %v", command, r, reason)
		}
		return nil
	}))
}

func TestAnOperatorResolvesWhatALostMemberHasLeftInDoubt(t *testing.T) {
	for action, left := range map[string]string{"COMMIT": "c", "BACKOUT": "abc"} {
		t.Run(action, func(t *testing.T) {
			transacting(t, "", func(w *world) {
				first := message("a", nil)
				first.Message.ID = []byte("order-1")
				w.b.Send(first, message("b", nil), message("c", nil))
				id := w.interrupt(true, forwarding("ab"))
				for b, want := range map[*networktest.Broker]map[string]string{
					w.a: {"INDOUBT": id, "UOWSTATE": "COMMITTED", "RQMNAME": "B"},
					w.b: {"UOWSTATE": "PREPARED", "RQMNAME": "A", "QUEUE": "Q", "MSGS": "2", "MSGID": "order-1"},
				} {
					shown := inDoubt(b)[0]
					for key, value := range want {
						if shown[key] != value || !strings.Contains(shown["PROBLEM"], "cannot reach") {
							w.Fatalf("%s shows %v, want %v and a problem", b.Name, shown, want)
						}
					}
				}
				resolve := func(action string) string { return "RESOLVE INDOUBT(" + id + ") ACTION(" + action + ")" }
				w.wantRefusal(w.a, "", resolve(action), sdk.ReasonAttributeError)
				w.wantRefusal(w.b, "", resolve("FORGET"), sdk.ReasonAttributeError)

				w.check(w.b.Authority.AddUser(w.Context(), auth.User{Name: "clerk", Certificates: []string{"clerk"}}, "", false))
				w.wantRefusal(w.b, "clerk", "DISPLAY INDOUBT(*)", sdk.ReasonNotAuthorized)
				w.wantRefusal(w.b, "clerk", resolve(action), sdk.ReasonNotAuthorized)
				w.b.MQSC("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('clerk') AUTHADD(CHG)")
				w.wantRefusal(w.b, "clerk", resolve("COMMIT"), sdk.ReasonNotAuthorized)
				w.b.MQSC("SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('clerk') AUTHADD(CLR)")
				w.wantRefusal(w.b, "clerk", resolve(action), sdk.ReasonNone)
				w.wantRefusal(w.b, "", resolve(action), sdk.ReasonUnknownObject)
				w.a.MQSC(resolve("FORGET"))
				w.a.Restart()
				w.b.Restart()
				w.awaitResolved()
				w.consume(w.b, queue, 10).want(left)
			})
		})
	}
}

func TestAMemberThatHasLostItsStoreDecidesNothing(t *testing.T) {
	transacting(t, "", func(w *world) {
		w.b.Put("Q", "a")
		w.interrupt(true, forwarding("a"))
		w.a.Stop()
		w.a = w.Start("A", "DEFINE CHANNEL(SHOP.A) CHLTYPE(CLUSRCVR) CLUSTER(SHOP) CONNAME('A')")
		w.Mend(w.a, w.b)
		w.pass(10 * time.Second)
		if waiting := inDoubt(w.b); len(waiting) != 1 || !strings.Contains(waiting[0]["PROBLEM"], "has another store") {
			w.Fatalf("B has %v in doubt", waiting)
		}
		w.consume(w.b, queue, 10).want("")
	})
}

type request struct {
	ID, To string
	Commit bool
}

func TestOnlyItsCoordinatorResolvesATransaction(t *testing.T) {
	transacting(t, "", func(w *world) {
		w.b.Put("Q", "a")
		id := w.interrupt(false, forwarding("a"))
		_, err := network.Call[request, struct{}]("points.resolve").Do(w.Context(), w.c.Node, network.Target{Broker: "B"}, request{id, w.b.Node.ID(), true})
		w.wantFailure(err, sdk.ReasonIdentityMismatch, "does not coordinate")
		w.wantDepths(1, 0)
	})
}

// An instance that has lost its store to a standby knows nothing of the transactions since, and must not answer for them.
func TestAnInstanceThatHasBeenReplacedAnswersForNoTransaction(t *testing.T) {
	for _, call := range []string{"points.inquire", "points.resolve"} {
		t.Run(call, func(t *testing.T) {
			transacting(t, "", func(w *world) {
				ask := func() error {
					_, err := network.Call[request, any](call).Do(w.Context(), w.a.Node, network.Target{Broker: "B"}, request{"UNKNOWN", w.b.Node.ID(), true})
					return err
				}
				w.check(ask())
				_, err := w.b.Store.Acquire(context.Background())
				w.check(err)
				w.wantFailure(ask(), sdk.ReasonConnectionBroken, "B has stopped")
			})
		})
	}
}

func TestAMessageInDoubtExpiresOnlyIfItsTransactionBacksOut(t *testing.T) {
	const deliveryFeedback, expiryFeedback = 260, 258
	for feedback, commits := range map[int64]bool{deliveryFeedback: true, expiryFeedback: false} {
		t.Run(fmt.Sprint("commits ", commits), func(t *testing.T) {
			transacting(t, "", func(w *world) {
				w.b.MQSC("DEFINE QLOCAL(REPORTS)")
				send := message("a", map[string]any{"JMS_IBM_Report_COD": int64(0x800), "JMS_IBM_Report_Expiration": int64(0x200000)})
				send.Expiry = time.Minute
				w.b.Send(send)
				w.interrupt(commits, forwarding("a"))
				w.pass(time.Minute)
				w.b.Restart()
				w.pass(time.Minute)
				w.wantDepths(1, 0)
				w.Mend(w.a, w.b)
				if report := w.b.Get(sdk.Source{Queue: "REPORTS"}, 1)[0]; report.Properties["JMS_IBM_Feedback"] != feedback {
					w.Errorf("the report has %v", report.Properties)
				}
				w.wantDepths(0, 0)
			})
		})
	}
}
