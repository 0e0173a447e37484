package explain

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/queued"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// Follow is [Viewer.Explain], and goes on to say what the queued interface would do with a put that is a command.
func (v Viewer) Follow(ctx context.Context, sender rights.Principal, send sdk.Send) (Report, error) {
	r, err := v.Explain(ctx, sender, send)
	if err != nil || r.Queue == "" || !r.Accepted || r.Duplicate || !v.Broker.IsHere(r.Point) {
		return r, err
	}
	m := send.Message
	m.Persistent, m.Priority = r.Message.Persistent, r.Message.Priority
	f, isCommand := queued.Foresee(v.Broker, r.Queue, sender, m)
	const taken = "it is a command for the queued interface, "
	switch {
	case !isCommand:
	case f.Stopped != "":
		r.Waits = taken + "but " + f.Stopped
	case f.Refusal != "":
		r.Waits = taken + "which would refuse it with " + f.Refusal
	case f.Publication == nil:
		r.Waits = taken + "which would take it as " + f.Command + onTopics(f.Topics)
	default:
		publication, err := v.Explain(ctx, sender, *f.Publication)
		if err != nil {
			return r, err
		}
		r.addPublication(publication, f.Skipped)
		r.Waits = taken + "which would publish it" + onTopics(f.Topics)
		if !publication.Accepted {
			r.Waits = fmt.Sprintf("%swhich would fail to publish it%s with %v: %s", taken, onTopics(f.Topics[:1]), publication.Reason, publication.Detail)
		}
	}
	return r, nil
}

func onTopics(topics []string) string {
	if len(topics) == 0 {
		return ""
	}
	quoted := make([]string, len(topics))
	for i, topic := range topics {
		quoted[i] = strconv.Quote(topic)
	}
	return " on " + strings.Join(quoted, ", ")
}

// addPublication gives the report of a put that of the publication which it asks for.
func (r *Report) addPublication(p Report, skipped []string) {
	if r.Topic, r.Attributes = p.Topic, p.Attributes; !p.Accepted {
		return
	}
	r.Retains, r.InHistory, r.WinningLevel = p.Retains, p.InHistory, p.WinningLevel
	r.Subscriptions, r.NearMisses, r.MoreNearMisses = p.Subscriptions, p.NearMisses, p.MoreNearMisses
	for i := range r.Subscriptions {
		if s := &r.Subscriptions[i]; slices.Contains(skipped, s.Name) {
			s.Verdict, s.Detail, s.Queue, s.Waits, s.Hop = broker.Local, "it is the publisher's own, and the command has OtherSubsOnly", "", "", nil
		}
	}
}
