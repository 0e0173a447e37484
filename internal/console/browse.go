package console

import (
	"context"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

const (
	browsedPerPage = 20
	// maxBrowseOffset bounds a call, which reads all the messages before its page.
	maxBrowseOffset = 10_000
	shownCauses     = 200
)

type browseQuery struct {
	Queue, Selector string
	Offset          uint32
}

type browsed struct {
	Messages []message `json:"messages"`
	Size     int       `json:"size"`
	More     bool      `json:"more"`
}

func browse(ctx context.Context, who Caller, q browseQuery) (browsed, error) {
	found := browsed{Messages: []message{}, Size: browsedPerPage}
	if q.Offset > maxBrowseOffset {
		return found, sdk.Errorf(sdk.ReasonOptionsError, "the console pages through the first %d messages; reach the others with a selector", maxBrowseOffset)
	}
	err := who.inSession(ctx, func(session *broker.Session) error {
		browser, err := session.Consume(ctx, sdk.Source{Queue: q.Queue, Selector: q.Selector, Browse: true}, sdk.ConsumerOptions{})
		if err != nil {
			return err
		}
		// One at a time, since each may be a hundred megabytes.
		for place := 0; !found.More; place++ {
			m, err := browseNext(ctx, session, browser)
			switch {
			case m == nil:
				return err
			case len(found.Messages) == browsedPerPage:
				found.More = true
			case place >= int(q.Offset):
				found.Messages = append(found.Messages, messageOf(m))
			}
		}
		return nil
	})
	return found, err
}

// browseNext returns nil at the end of the queue.
func browseNext(ctx context.Context, session *broker.Session, browser sdk.ConsumerID) (next *sdk.Message, err error) {
	session.Credit(browser, 1)
	session.Drain(browser)
	for {
		events, err := session.Receive(ctx)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			if event.Err != nil {
				return nil, event.Err
			} else if event.Kind != sdk.Delivered {
				return next, nil
			}
			next = event.Message
		}
	}
}

type deadLetters struct {
	Queue  string  `json:"queue"`
	Causes []cause `json:"causes"`
	// More counts the smaller causes that are left out.
	More int `json:"more"`
}

type cause struct {
	explain.Cause
	Meaning string `json:"meaning"`
}

func listDeadLetters(ctx context.Context, who Caller, queue string) (deadLetters, error) {
	queue, err := explain.DeadLetterQueue(who.Broker, queue)
	if err != nil {
		return deadLetters{}, err
	}
	all, err := explain.Causes(ctx, who.Broker, who.Principal, queue)
	found := deadLetters{Queue: queue, Causes: []cause{}, More: max(len(all)-shownCauses, 0)}
	for _, c := range all[:len(all)-found.More] {
		found.Causes = append(found.Causes, cause{c, c.Reason.Meaning()})
	}
	return found, err
}

// A Replay is a [transfer.Replay] in words.
type Replay struct {
	Queue   string `json:"queue"`
	Count   int    `json:"count"`
	Refusal string `json:"refusal,omitempty"`
}

// ReplayOf words the outcome of a replay.
func ReplayOf(r transfer.Replay) Replay {
	worded := Replay{Queue: r.Queue, Count: r.Count}
	if r.Refusal != sdk.ReasonNone {
		worded.Refusal = r.Refusal.Error() + ": " + r.Refusal.Meaning()
	}
	return worded
}
