package telemetry

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// String draws the trace as a tree: when each span started, how long it took, and what is worth knowing of it.
func (t Trace) String() string {
	var text strings.Builder
	if len(t.Spans) == 0 {
		return ""
	}
	start := t.Spans[0].Start
	fmt.Fprintf(&text, "trace %s at %s\n", t.ID, start.Local().Format("15:04:05.000"))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	var draw func(span *Span, branch, indent string)
	draw = func(span *Span, branch, indent string) {
		fmt.Fprintf(table, "%9s\t%8s\t%s%s\t%s\n", "+"+brief(span.Start.Sub(start)), brief(span.Duration), branch, harmless(span.Name), harmless(span.summary()))
		left := len(span.Events) + len(span.Children)
		next := func() (branch, below string) {
			if left--; left == 0 {
				return indent + "└─ ", indent + "   "
			}
			return indent + "├─ ", indent + "│  "
		}
		for _, event := range span.Events {
			branch, _ := next()
			fmt.Fprintf(table, "\t\t%s%s\t%s\n", branch, harmless(event.Name), harmless(describe(event.Attributes)))
		}
		for _, child := range span.Children {
			branch, below := next()
			draw(child, branch, below)
		}
	}
	for _, span := range t.Spans {
		draw(span, "", "")
	}
	_ = table.Flush() // A strings.Builder takes everything.
	var trimmed strings.Builder
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

func (s *Span) summary() string {
	if s.Error != "" {
		return "FAILED: " + s.Error
	}
	return describe(s.Attributes)
}

// notable are the attributes that the tree shows, and how.
var notable = []struct{ key, format string }{
	{"messaging.destination.subscription.name", "subscription %v"},
	{"graftmq.reason", "reason %v"},
	{"graftmq.queue", "queue %v"},
	{"network.protocol.name", "over %v"},
	{"graftmq.subscriptions", "subscriptions: %v"},
	{"graftmq.copies", "copies: %v"},
	{"messaging.batch.message_count", "messages: %v"},
	{"graftmq.plugin.name", "plugin %v"},
}

func describe(attributes map[string]any) string {
	var parts []string
	for _, n := range notable {
		if value, has := attributes[n.key]; has {
			parts = append(parts, fmt.Sprintf(n.format, value))
		}
	}
	return strings.Join(parts, ", ")
}

// harmless keeps a topic or a name from steering the terminal or the table.
func harmless(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// brief gives a duration about three significant digits.
func brief(d time.Duration) string {
	unit := time.Microsecond
	for d > 1000*unit && unit < time.Second {
		unit *= 10
	}
	return max(d, 0).Round(unit).String()
}
