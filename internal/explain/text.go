package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/sdk"
)

// shownPerVerdict keeps the text to a screen or two when thousands share one fate.
const shownPerVerdict = 20

// verdictOrder puts first what a reader most needs to know.
var verdictOrder = []core.Verdict{
	core.FailsPublish, core.Delivered, broker.Forwarded, core.DeadLettered, core.Skipped, routing.KeptHome, routing.OtherRoute,
	core.Filtered, core.Outranked, core.AboveLevel,
	core.OnRequestOnly, broker.Local, core.Considered,
}

// Text is the report for people to read. Its lines are wrapped at width, unless that is zero.
func (r Report) Text(width int) string {
	p := page{width: width}
	r.writeOutcome(&p)
	if len(r.Subscriptions) > 0 {
		heading := "Matching subscriptions"
		if r.WinningLevel != nil {
			heading += fmt.Sprintf(" (level %d takes it)", *r.WinningLevel)
		}
		p.heading(heading)
		for _, verdict := range verdictOrder {
			alike := slices.DeleteFunc(slices.Clone(r.Subscriptions), func(s Subscription) bool { return s.Verdict != verdict })
			for _, s := range alike[:min(len(alike), shownPerVerdict)] {
				r.writeSubscription(&p, s)
			}
			if more := len(alike) - shownPerVerdict; more > 0 {
				p.row(r.label(verdict), "and %d more; --json lists them all", more)
			}
		}
	}
	if len(r.NearMisses) > 0 {
		p.heading("Near misses")
		for _, s := range r.NearMisses {
			r.writeSubscription(&p, s)
		}
		if r.MoreNearMisses > 0 {
			p.row("", "and %d more that are no closer", r.MoreNearMisses)
		}
	}
	r.writeAttributes(&p)
	if r.Partial {
		p.heading(fmt.Sprintf("This shows only what user %q may DISPLAY.", r.User))
	}
	return p.String()
}

func (r Report) writeOutcome(p *page) {
	what := fmt.Sprintf("A publication on %q", r.Topic)
	if r.Queue != "" {
		what = "A put on " + r.Queue
	}
	if r.User != "" {
		what += fmt.Sprintf(" by user %q", r.User)
	}
	switch {
	case !r.Accepted:
		p.line(what + " would be refused.")
	case r.Duplicate:
		p.line(what + " would be acknowledged as a duplicate, and go no further.")
	case r.Point != "":
		p.line(what + " would be accepted, and go to the queue point at " + r.Point + ".")
	case r.Queue != "":
		p.line(what + " would be accepted.")
	default:
		p.line(what + " would be accepted, " + r.reach() + ".")
	}
	if r.Reason != sdk.ReasonNone {
		p.line(fmt.Sprintf("  %v: %s", r.Reason, r.Detail))
	}
	r.writeHops(p)
	if m := r.Message; m != nil {
		facts := []string{prose.Count(m.Bytes, "byte"), "persistent", "priority " + strconv.Itoa(m.Priority)}
		if !m.Persistent {
			facts[1] = "not persistent"
		}
		for _, optional := range []struct {
			applies bool
			fact    string
		}{
			{m.Level < sdk.MaxLevel, "level " + strconv.Itoa(m.Level)},
			{m.Delay != "", "held back for " + m.Delay},
			{m.Expiry != "", "expires after " + m.Expiry},
			{r.Retains, "kept as the topic's retained publication"},
			{r.InHistory, "kept in the topic's history"},
			{m.Group != "", fmt.Sprintf("in group %q", m.Group)},
			{r.Reports != nil, "asks for a report of its " + prose.Alternatives(r.Reports)},
		} {
			if optional.applies {
				facts = append(facts, optional.fact)
			}
		}
		p.line("  The message: " + strings.Join(facts, ", ") + ".")
	}
	for _, s := range r.Streams {
		if s.Reason == sdk.ReasonNone {
			p.line(fmt.Sprintf("  Queue %s would stream a copy to %s.", s.From, s.To))
		} else {
			p.line(fmt.Sprintf("  Queue %s would fail to stream a copy to %s: %v.", s.From, s.To, s.Reason))
		}
	}
	if r.Waits != "" {
		p.line("  It would wait: " + r.Waits + ".")
	}
	if r.SlowedBy != "" {
		p.line("  The sender would first wait for the backlog of " + r.SlowedBy + " to be consumed, or spilled to disk.")
	} else if r.Slowed {
		p.line("  The sender would first wait for earlier messages to be spilled to disk, or moved to another queue point.")
	}
}

func (r Report) reach() string {
	delivered, matching := 0, 0
	for _, s := range r.Subscriptions {
		if !s.Proxy {
			matching++
		}
		if s.Verdict == core.Delivered {
			delivered++
		}
	}
	visible := ""
	if r.Partial {
		visible = " that you may see"
	}
	switch {
	case delivered == 0 && r.nextBrokers() != nil:
		return "and be passed on to " + prose.Count(len(r.nextBrokers()), "broker")
	case matching == 0:
		return "but no subscription" + visible + " matches it"
	case delivered == 0:
		return "but no subscription" + visible + " would get it"
	case delivered == matching:
		return "and reach " + prose.Count(delivered, "subscription") + visible
	}
	return fmt.Sprintf("and reach %d of %d matching subscriptions%s", delivered, matching, visible)
}

func (r Report) label(verdict core.Verdict) string {
	switch {
	case verdict == core.FailsPublish:
		return "fails it"
	case !r.Accepted && (verdict == core.Delivered || verdict == broker.Forwarded || verdict == core.DeadLettered):
		return "called off"
	case verdict == core.DeadLettered:
		return string(verdict)
	}
	return strings.ReplaceAll(string(verdict), "-", " ")
}

func (r Report) writeSubscription(p *page, s Subscription) {
	name := cmp.Or(s.Name, "SUBID("+s.ID+")")
	if s.Proxy {
		name, _, _ = strings.Cut(name, " ") // The rest repeats its cluster and pattern.
	}
	p.row(r.label(s.Verdict), "%s on %q", name, s.Topic)
	if s.Verdict == core.Filtered {
		p.row("", "  selector: %s", s.Selector)
	}
	if s.Reason != sdk.ReasonNone {
		p.row("", "  %v: %s", s.Reason, s.Detail)
	} else if s.Detail != "" {
		p.row("", "  %s", s.Detail)
	}
	queue := "queue " + s.Queue
	if s.Hop != nil {
		queue = strings.TrimSpace("the transmission queue " + s.Queue)
	}
	if s.Verdict == core.DeadLettered {
		queue = strings.TrimSpace("the dead-letter queue " + s.Queue)
	} else if s.Managed {
		queue = "its managed queue"
	}
	switch {
	case s.Verdict == core.Skipped:
		p.row("", "  the copy is dropped and counted, which the delivery policy allows")
	case s.Verdict != core.Delivered && s.Verdict != broker.Forwarded && s.Verdict != core.DeadLettered:
	case !r.Accepted:
		p.row("", "  %s has room, but a refused publication leaves no copy", queue)
	case s.Hop != nil:
		p.row("", "  the copy goes to %s and %s", queue, s.Hop.leaving())
	case s.Waits != "":
		p.row("", "  the copy goes to %s and waits there: %s", queue, s.Waits)
	default:
		p.row("", "  the copy goes to %s", queue)
	}
}

// writeAttributes groups them by where they come from, the base topic's last.
func (r Report) writeAttributes(p *page) {
	var sources []string
	bySource := map[string][]string{}
	for _, a := range r.Attributes {
		source := "TOPIC(" + a.From + ")"
		if a.Hidden {
			source = "an object that you may not display"
		} else if a.From == "" {
			source = "the built-in defaults"
		}
		if bySource[source] == nil && (a.From == "" || a.From == format.BaseTopic) {
			sources = append(sources, source)
		} else if bySource[source] == nil {
			sources = slices.Insert(sources, 0, source)
		}
		bySource[source] = append(bySource[source], a.Name+"("+a.Value+")")
	}
	if sources != nil {
		p.heading("Attributes in force")
	}
	for _, source := range sources {
		p.line("  from " + source)
		for some := range slices.Chunk(bySource[source], 6) {
			p.line("    " + strings.Join(some, " "))
		}
	}
}
