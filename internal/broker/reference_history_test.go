package broker_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/format"
)

// This file has the reference's rules from docs/history.md.

func keepsHistory(object format.TopicDefinition) bool {
	return object.History != nil && *object.History > 0
}

// historyOf returns the string of the object whose history has a topic's publications, if there is one.
func (r *reference) historyOf(topic string) (branch string, kept bool) {
	for candidate, object := range r.objects {
		if within(topic, candidate) && object.History != nil && len(candidate) > len(branch) {
			branch = candidate
		}
	}
	return branch, keepsHistory(r.objects[branch])
}

// setObject takes the zero definition for an object that is deleted.
func (r *reference) setObject(topic string, object format.TopicDefinition) {
	if r.objects[topic] = object; object.Name == "" {
		delete(r.objects, topic)
	}
	if !keepsHistory(object) {
		delete(r.histories, topic)
	}
}

// reachesHistory reports whether a pattern matches any topic that has history. It tries all that could tell.
func (r *reference) reachesHistory(pattern string) bool {
	levels := strings.Split(pattern, "/")
	var search func(topic []string) bool
	search = func(topic []string) bool {
		if len(topic) > 0 && levelsMatch(levels, topic) {
			if _, kept := r.historyOf(strings.Join(topic, "/")); kept {
				return true
			}
		}
		return len(topic) < 5 && slices.ContainsFunc([]string{"a", "b", "other"}, func(level string) bool { return search(append(topic, level)) })
	}
	return search(nil)
}

// past returns what a subscription gets of history from a time on, in the order of publication.
func (r *reference) past(s referenceSubscription, since time.Time) []referenceCopy {
	all := slices.Concat(slices.Collect(maps.Values(r.histories))...)
	slices.SortFunc(all, func(a, b referenceCopy) int { return a.publication - b.publication })
	return slices.DeleteFunc(all, func(c referenceCopy) bool { return c.arrived.Before(since) || !s.wants(c) })
}

// rewound returns what a subscription is given again, which starts no later than its backlog does.
func (r *reference) rewound(s referenceSubscription, since time.Time) []referenceCopy {
	for _, c := range r.queues[s.queue] {
		if c.arrived.Before(since) {
			since = c.arrived
		}
	}
	return r.past(s, since)
}

// replay puts publications ahead of all else on a subscription's own queue, whatever its limits, and in place of any copies
// that it has of them.
func (r *reference) replay(queue string, publications []referenceCopy) {
	for _, c := range publications {
		r.events++
		c = c.afresh()
		c.event, c.replayed = r.events, c.due.IsZero()
		others := slices.DeleteFunc(r.queues[queue], func(old referenceCopy) bool { return old.publication == c.publication })
		r.tally["a publication is replayed"]++
		r.tally["a rewind finds its publication waiting"] += len(r.queues[queue]) - len(others)
		r.queues[queue] = append(others, c)
	}
}

func (r *reference) trimHistories() {
	for branch, kept := range r.histories {
		r.histories[branch] = slices.DeleteFunc(kept, func(c referenceCopy) bool {
			return past(c.expires) || time.Since(c.arrived) > *r.objects[branch].History
		})
		r.tally["a publication leaves history"] += len(kept) - len(r.histories[branch])
	}
}
