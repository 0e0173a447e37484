package core

import (
	"iter"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// A Branch is one node of the topic tree, with what hangs from it.
type Branch struct {
	TopicStatus
	// Children counts the nodes one level down, and RetainedBelow the retained publications here and further down.
	Children, RetainedBelow int
}

// Levels yields, in no order, the levels that follow path in the topic tree. An empty path is the root. It takes no lock.
func (b *Broker) Levels(path []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if n, complete := b.tree.deepest(path); complete {
			more := true
			n.eachChild(func(child *node) { more = more && yield(child.level) })
		}
	}
}

// Branch returns the node of a topic string, in which wildcards are plain characters.
func (b *Broker) Branch(topic string) (Branch, bool) {
	n := b.tree.find(topic)
	if n == nil {
		return Branch{}, false
	}
	branch := Branch{TopicStatus: b.topicStatus(n)}
	for range b.Levels(strings.Split(topic, "/")) {
		branch.Children++
	}
	b.lock()
	defer b.unlock()
	branch.RetainedBelow = n.retainedBelow
	return branch, true
}

// RetainedAt returns a topic's retained publication, or nil. It checks no rights.
func (b *Broker) RetainedAt(topic string) *sdk.Message {
	b.lock()
	defer b.unlock()
	if n := b.tree.find(topic); n != nil && n.retained != nil {
		return n.retained.content
	}
	return nil
}
