package bridge

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/transports/amqp/mapping"
)

// A destination is a queue, a topic or a pattern of topics. Topics are in the local broker's notation at both ends.
type destination = mapping.Address

func queue(name string) destination { return destination{Name: name} }
func topic(name string) destination { return destination{Name: name, Topic: true} }

func kindOf(d destination) string {
	if d.Topic {
		return "topic"
	}
	return "queue"
}

// splitPattern cuts a topic before its first wildcard.
func splitPattern(d destination) (root, wildcards string) {
	levels := strings.SplitAfter(d.Name, "/")
	first := slices.IndexFunc(levels, func(level string) bool {
		level = strings.TrimSuffix(level, "/")
		return level == "#" || level == "+"
	})
	if first < 0 || !d.Topic {
		return d.Name, ""
	}
	return strings.Join(levels[:first], ""), strings.Join(levels[first:], "")
}

func isPattern(d destination) bool {
	_, wildcards := splitPattern(d)
	return wildcards != ""
}

// covers reports whether d is end, or is at or below its root.
func covers(end, d destination) bool {
	root, wildcards := splitPattern(end)
	return d == end || wildcards != "" && d.Topic && d.Name != "" && strings.HasPrefix(d.Name+"/", root)
}

// translate says where a message that was at d, at one end of a route, belongs at the other. Between patterns, it keeps
// its levels below the root. One that is not below the root goes to the root.
func translate(d, from, to destination) destination {
	toRoot, wildcards := splitPattern(to)
	if wildcards == "" {
		return to
	}
	fromRoot, _ := splitPattern(from)
	if below, ok := strings.CutPrefix(d.Name, fromRoot); ok && isPattern(from) && covers(from, d) {
		return topic(toRoot + below)
	}
	return topic(strings.TrimSuffix(toRoot, "/"))
}
