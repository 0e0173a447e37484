package core

import (
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// maxRuns bounds what is remembered of a publisher whose messages keep failing, since each failure splits a run. It
// covers all that a client can have unanswered, even if every other message failed.
const maxRuns = 4096

// Publishers' ids are each user's own, so that nobody can have another's messages dropped.
type publisherKey struct{ user, id string }

// A publisher is the sequence numbers that have been accepted under one id. A highest number would not do: a
// message that failed must not pass for a duplicate because a later one got through.
type publisher struct {
	publisherKey
	// runs are ascending and apart. Nothing is known of the numbers below forgotten.
	runs      []run
	forgotten uint64
	lastUsed  time.Time
	// changedIn is the last group to write the publisher. It is zero if none has.
	changedIn uint64
}

type run struct{ first, last uint64 }

// find returns the index of the run that has n or, failing that, of the first after it.
func (p *publisher) find(n uint64) (int, bool) {
	return slices.BinarySearchFunc(p.runs, n, func(r run, n uint64) int {
		switch {
		case r.last < n:
			return -1
		case r.first > n:
			return 1
		}
		return 0
	})
}

func (p *publisher) add(n uint64) {
	i, found := p.find(n)
	if found {
		return
	}
	extendsEarlier := i > 0 && p.runs[i-1].last == n-1
	extendsLater := i < len(p.runs) && p.runs[i].first == n+1
	switch {
	case extendsEarlier && extendsLater:
		p.runs[i-1].last = p.runs[i].last
		p.runs = slices.Delete(p.runs, i, i+1)
	case extendsEarlier:
		p.runs[i-1].last = n
	case extendsLater:
		p.runs[i].first = n
	default:
		p.runs = slices.Insert(p.runs, i, run{n, n})
	}
	if len(p.runs) > maxRuns {
		p.forgotten, p.runs = p.runs[0].last+1, p.runs[1:]
	}
}

// A numbering is the publisher id and sequence number of a send or a transaction. Without an id there is none.
type numbering struct {
	publisher string
	sequence  uint64
}

func (n numbering) check() error {
	if n.publisher != "" && (n.sequence == 0 || len(n.publisher) > maxLabelBytes) {
		return sdk.Errorf(sdk.ReasonOptionsError, "a publisher's id takes at most %d bytes, and its sequence numbers start at 1", maxLabelBytes)
	}
	return nil
}

func (p *publication) numbering() numbering { return numbering{p.send.Publisher, p.send.Sequence} }

// publisherOf looks only once for a batch's publisher. It is nil for one that is not known.
func (b *Broker) publisherOf(key publisherKey) *publisher {
	if b.lastPublisher == nil || b.lastPublisher.publisherKey != key {
		b.lastPublisher = b.publishers[key]
	}
	return b.lastPublisher
}

// acceptedBefore fails if that can no longer be told.
func (b *Broker) acceptedBefore(s *Session, n numbering) (bool, error) {
	if n.publisher == "" {
		return false, nil
	}
	known := b.publisherOf(publisherKey{s.principal.User, n.publisher})
	if known == nil {
		return false, nil
	}
	known.lastUsed = b.now
	if n.sequence < known.forgotten {
		return false, sdk.Errorf(sdk.ReasonOptionsError, "sequence number %d of publisher %.60q is too old to tell whether it is a duplicate", n.sequence, known.id)
	}
	_, found := known.find(n.sequence)
	return found, nil
}

func (b *Broker) detectDuplicate(s *Session, p *publication) {
	var err error
	if p.duplicate, err = b.acceptedBefore(s, p.numbering()); err != nil {
		p.err = err
	}
}

// remember notes that a number has been accepted, in the same commit as what it numbers if that has one.
func (b *Broker) remember(s *Session, n numbering, stores bool) {
	if n.publisher == "" {
		return
	}
	key := publisherKey{s.principal.User, n.publisher}
	known := b.publisherOf(key)
	if known == nil {
		key.id = strings.Clone(key.id)
		known = &publisher{publisherKey: key, lastUsed: b.now}
		b.publishers[key] = known
	}
	known.add(n.sequence)
	if g := b.journal.filling; stores && known.changedIn != g.number {
		known.changedIn = g.number
		g.publishers = append(g.publishers, known)
	}
}

func (b *Broker) recordPublisher(p *publisher) {
	value := appendText(appendText(nil, p.user), p.id)
	value = appendNumber(appendNumber(value, p.forgotten), len(p.runs))
	for _, r := range p.runs {
		value = appendNumber(appendNumber(value, r.first), r.last-r.first)
	}
	b.journal.put(p.storeKey(), value)
}

func decodePublisher(key, value []byte) (*publisher, error) {
	d := decoder{rest: value}
	p := &publisher{publisherKey: publisherKey{d.text(), d.text()}, forgotten: d.number()}
	for range d.count() {
		first := d.number()
		p.runs = append(p.runs, run{first, first + d.number()})
	}
	return p, d.finish(key)
}

func (b *Broker) recoverPublisher(key, value []byte) error {
	p, err := decodePublisher(key, value)
	// A publisher could not retry while the broker was down, so its time starts again.
	p.lastUsed, p.changedIn = b.now, b.journal.committed
	b.publishers[p.publisherKey] = p
	return err
}

func (b *Broker) forgetIdlePublishers() {
	b.lastPublisher = nil
	for key, p := range b.publishers {
		if b.now.Sub(p.lastUsed) >= b.options.DuplicateWindow && p.changedIn <= b.journal.committed {
			delete(b.publishers, key)
			if p.changedIn > 0 {
				b.journal.delete(key.storeKey())
			}
		}
	}
}
