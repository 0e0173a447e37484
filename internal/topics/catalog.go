package topics

import (
	"iter"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
)

// A Catalog is the topic objects as administrators see them. Its methods take the lock.
type Catalog struct{ Objects *Objects }

func copyOf(def *format.TopicDefinition) format.TopicDefinition { return *def }

// Topic returns the broker's own topic object of that name.
func (c Catalog) Topic(name string) (format.TopicDefinition, bool) {
	return monitor.LookUp(c.Objects.options.Monitor, &c.Objects.byName, name, copyOf)
}

// Topics lists the broker's own topic objects whose names start with prefix.
func (c Catalog) Topics(prefix string) iter.Seq[format.TopicDefinition] {
	return monitor.List(c.Objects.options.Monitor, &c.Objects.byName, prefix, copyOf)
}

// TopicString returns the string of a topic object, which may be a cluster's.
func (c Catalog) TopicString(object string) (string, bool) {
	c.Objects.options.Monitor.Lock()
	defer c.Objects.options.Monitor.Unlock()
	topic, err := c.Objects.FullTopic(object, "")
	return topic, err == nil && object != ""
}
