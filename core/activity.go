package core

import (
	containers "container/list"
	"time"
)

// topicActivity keeps topics in the tree for TREELIFE after they were last published on.
type topicActivity struct {
	// byAge holds *publishing values, the longest idle first.
	byAge containers.List
	bytes int
}

// publishing is one session's use of one topic.
type publishing struct {
	node    *node
	session *Session            // nil once it has ended
	place   *containers.Element // nil once forgotten
	bytes   int
	count   uint64
	last    time.Time
}

func (b *Broker) notePublication(s *Session, t *target) {
	if t.publishing == nil || t.publishing.place == nil {
		t.publishing = b.publishingBy(s, t)
	}
	t.publishing.count++
	t.publishing.last = b.now
	b.activity.byAge.MoveToBack(t.publishing.place)
}

func (b *Broker) publishingBy(s *Session, t *target) *publishing {
	if p := s.publishing[t.topic]; p != nil {
		return p
	}
	b.forgetIdleTopics()
	const bytesPerLevel = 512
	p := &publishing{node: b.tree.hold(t.levels, nil), bytes: len(t.topic) + len(t.levels)*bytesPerLevel}
	p.place = b.activity.byAge.PushBack(p)
	b.activity.bytes += p.bytes
	if s.publishing != nil {
		p.session = s
		p.node.publishers++
		s.publishing[p.node.topic] = p
	}
	return p
}

func (p *publishing) leave() {
	if p.session != nil {
		delete(p.session.publishing, p.node.topic)
		p.node.publishers--
		p.session = nil
	}
}

// forgetIdleTopics frees the topics idle for TREELIFE, and younger ones while they take too much memory.
func (b *Broker) forgetIdleTopics() {
	life := b.definition.Load().TreeLife
	for oldest := b.activity.byAge.Front(); oldest != nil; oldest = b.activity.byAge.Front() {
		p := oldest.Value.(*publishing)
		if b.now.Sub(p.last) < life && b.activity.bytes <= b.memory.idleTopicLimit {
			return
		}
		p.leave()
		b.activity.byAge.Remove(oldest)
		b.activity.bytes -= p.bytes
		b.tree.release(p.node)
		p.place = nil
	}
}
