package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/internal/tracing"
)

const (
	// abandonedAfter is how long a message may wait with no consumer before that is a warning.
	abandonedAfter = time.Hour
	// agesRead bounds the backlogs whose age is looked up, each of which takes a read of the store.
	agesRead = 1000

	setDeadLetterQueue = "ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE)"
)

func (e *examination) checkDeadLetterQueue() {
	name := e.Broker.Definition().DeadLetterQueue
	q, problem := e.destination(name)
	switch {
	case name == "":
		e.report(Finding{
			Severity: Note, Check: "no-deadq", Subject: e.Broker.Name(),
			Problem: "There is no DEADQ: a copy that a subscription's queue refuses fails the publication, or is dropped.",
			Remedy:  "To keep such copies for `graftmq dlq replay`, name a queue for them.", Command: setDeadLetterQueue,
		})
	case problem != "":
		e.report(Finding{
			Severity: Warning, Check: "no-deadq", Subject: e.Broker.Name(),
			Problem: fmt.Sprintf("The DEADQ can take no dead letters: %s.", problem),
			Remedy:  "Mend that queue, or name another.", Command: setDeadLetterQueue,
		})
	case q.Depth > 0:
		e.report(Finding{
			Severity: Warning, Check: "dead-letters", Subject: q.Name,
			Problem: fmt.Sprintf("%s holds %s.", q.Name, prose.Count(q.Depth, "dead letter")),
			Remedy:  "`graftmq dlq list` shows the causes. Once they are mended, `graftmq dlq replay` sends the messages on.",
		})
	}
}

// destination follows an alias to its queue, and says why no message can be put there, if that is so.
func (e *examination) destination(name string) (q status.Queue, problem string) {
	q, exists := e.Broker.Queue(name)
	if exists && q.Type == format.AliasQueue && !q.PutDisabled && !q.TargetIsTopic {
		name = q.Target
		q, exists = e.Broker.Queue(name)
	}
	switch {
	case !exists && len(e.Clusters.Points(name)) == 0:
		problem = fmt.Sprintf("there is no queue %s", mqsc.Quote(name))
	case q.PutDisabled:
		problem = name + " has PUT(DISABLED)"
	case q.Type == format.ModelQueue:
		problem = name + " is a model queue"
	}
	return q, problem
}

func (e *examination) checkQueues() {
	deadLetters, _ := e.destination(e.Broker.Definition().DeadLetterQueue)
	var unread backlogs
	for q := range e.Broker.Queues("") {
		if q.Type != format.LocalQueue || format.IsBrokersOwn(q.Name) {
			continue
		}
		e.checkDepth(q)
		e.checkBlocker(q)
		e.checkStream(q)
		if q.Subscription != "" {
			continue
		}
		e.checkBackout(q)
		if q.Transmission {
			e.checkTransmissionQueue(q)
		} else if q.Name != deadLetters.Name && q.Name != format.PublicationsQueue {
			unread.consider(q, "")
		}
	}
	e.reportBacklogs("unread-queue", unread, func(b backlog, waiting string) Finding {
		return Finding{
			Subject: b.queue,
			Problem: fmt.Sprintf("Queue %s has no consumer, and %s.", b.queue, waiting),
			Remedy:  "Start its consumer. If nobody wants the messages, clear it.",
			Command: fmt.Sprintf("CLEAR QLOCAL(%s)", mqsc.Quote(b.queue)),
		}
	})
}

func (e *examination) checkDepth(q status.Queue) {
	e.checkLimit(q, "MAXDEPTH", q.Depth, q.MaxDepth, format.UnlimitedDepth)
	if q.MaxMegabytes != nil {
		e.checkLimit(q, "MAXFSIZE", (q.StoredBytes+q.VolatileBytes)>>20, *q.MaxMegabytes, format.MostMegabytes)
	}
}

func (e *examination) checkLimit(q status.Queue, keyword string, used, limit, highest int) {
	// A cap that skips is there to be reached, and copies-dropped tells of that.
	if !nearly(used, limit) || q.SkipOverflow && q.Subscription != "" {
		return
	}
	what := "Queue " + q.Name
	if q.Subscription != "" {
		what = fmt.Sprintf("The queue of subscription %.100q", q.Subscription)
	}
	f := Finding{
		Severity: Warning, Check: "queue-filling", Subject: q.Name,
		Problem: fmt.Sprintf("%s is filling: it has %d of its %s of %d, and %s.", what, used, keyword, limit, prose.Count(consumers(q), "consumer")),
		Remedy:  "Add consumers, or give it more room.",
		Command: fmt.Sprintf("ALTER QLOCAL(%s) %s(%d)", mqsc.Quote(q.Name), keyword, min(10*used, highest)),
	}
	if used >= limit {
		f.Severity, f.Check = Critical, "queue-full"
		f.Problem = fmt.Sprintf("%s is full and refuses messages: it is at its %s of %d, with %s.", what, keyword, limit, prose.Count(consumers(q), "consumer"))
	}
	e.report(f)
}

func (e *examination) checkBackout(q status.Queue) {
	if q.BackoutThreshold == 0 {
		return
	}
	_, backoutProblem := e.destination(q.BackoutQueue)
	if _, deadLetterProblem := e.destination(e.Broker.Definition().DeadLetterQueue); backoutProblem != "" && deadLetterProblem != "" {
		e.report(Finding{
			Severity: Warning, Check: "no-backout-queue", Subject: q.Name,
			Problem: fmt.Sprintf("Queue %s has BOTHRESH(%d), but no BOQNAME or DEADQ can take a message that keeps coming back.", q.Name, q.BackoutThreshold),
			Remedy:  "Name a queue for such messages.",
			Command: fmt.Sprintf("ALTER QLOCAL(%s) BOQNAME(SYSTEM.DEAD.LETTER.QUEUE)", mqsc.Quote(q.Name)),
		})
	}
}

func (e *examination) checkBlocker(q status.Queue) {
	b := q.Blocker
	if b.Backouts < order.Poisonous {
		return
	}
	what := "queue " + q.Name
	if q.Subscription != "" {
		what = fmt.Sprintf("subscription %.100q", q.Subscription)
	}
	if b.Group != "" {
		what = fmt.Sprintf("group %.100q of %s", b.Group, what)
	}
	e.report(Finding{
		Severity: Warning, Check: "blocking-message", Subject: cmp.Or(q.Subscription, q.Name),
		Problem: fmt.Sprintf("Message %s has failed %d times, and is blocking %s.", tracing.Printable(b.MessageID), b.Backouts, what),
		Remedy:  "Mend its consumer, or have such messages moved away. BOORDER(PASS) lets the messages that are in no group go first instead.",
		Command: fmt.Sprintf("ALTER QLOCAL(%s) BOTHRESH(%d) BOQNAME(%s)", mqsc.Quote(q.Name), order.Poisonous, mqsc.Quote(cmp.Or(q.BackoutQueue, "SYSTEM.DEAD.LETTER.QUEUE"))),
	})
}

func (e *examination) checkStream(q status.Queue) {
	if q.StreamQueue == "" {
		return
	}
	if _, problem := e.destination(q.StreamQueue); problem != "" {
		f := Finding{
			Severity: Warning, Check: "no-stream-queue", Subject: q.Name, Remedy: "Mend that queue, or name another.",
			Problem: fmt.Sprintf("Queue %s streams no copies: %s.", q.Name, problem),
		}
		if q.MustStream {
			f.Severity, f.Problem = Critical, fmt.Sprintf("Queue %s has STRMQOS(MUSTDUP), and refuses every message: %s.", q.Name, problem)
		}
		e.report(f)
	}
}

func consumers(q status.Queue) (n int) {
	for _, c := range q.Consumers {
		if !c.Browse {
			n++
		}
	}
	return n
}

// A backlog is messages that nobody is taking.
type backlog struct {
	queue, subscription string
	depth               int
}

type backlogs []backlog

func (all *backlogs) consider(q status.Queue, subscription string) {
	if q.Depth > 0 && consumers(q) == 0 {
		*all = append(*all, backlog{q.Name, subscription, q.Depth})
	}
}

// reportBacklogs makes a warning of each that is old. A consumer that has only just gone is worth a note.
func (e *examination) reportBacklogs(check string, all backlogs, describe func(b backlog, waiting string) Finding) {
	slices.SortStableFunc(all, func(a, b backlog) int { return b.depth - a.depth })
	deepest := all[:min(len(all), agesRead)]
	e.found[check] += len(all) - len(deepest)
	for _, b := range deepest {
		age := e.oldestAge(b.queue)
		f := describe(b, fmt.Sprintf("%s waiting, the oldest for %s", prose.Count(b.depth, "message"), roughly(age)))
		f.Severity, f.Check = Warning, check
		if age < abandonedAfter {
			f.Severity, f.Command = Note, "" // It is too soon to offer one that deletes messages.
		}
		e.report(f)
	}
}

// oldestAge is zero for a queue that cannot be read. Its consumers are told why.
func (e *examination) oldestAge(queue string) time.Duration {
	oldest, err := e.Broker.AwaitOldestMessage(queue)
	if err != nil || oldest.IsZero() {
		return 0
	}
	return max(0, e.Now.Sub(oldest))
}
