package status

import (
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/retained"
)

// A Topic is the state of one node of the topic tree.
type Topic struct {
	Topic string
	// Object is the topic object at this very node, if there is one.
	Object     string
	Attributes core.ResolvedAttributes
	// Shared is the cluster topic at or above it, if there is one.
	Shared   *format.ClusterTopic
	Retained bool
	// Publishers counts the open sessions that have published here, and Subscribers the subscriptions whose patterns reach here.
	Publishers, Subscribers int
	// HistoryCount and HistoryBytes are the size of the history that it shares with the rest of its branch.
	HistoryCount, HistoryBytes int
}

// A Branch is one node of the topic tree, with what hangs from it.
type Branch struct {
	Node Topic
	retained.Branch
}

// A Publisher is one session's use of a topic.
type Publisher struct {
	Connection    string
	Published     uint64
	LastPublished time.Time
}
