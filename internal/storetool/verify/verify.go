// Package verify checks that the records of a store agree with each other, and makes a sound store of a damaged one.
package verify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A Reader visits all that a store holds, as of one commit, in ascending order of key.
type Reader func(visit func(key, value []byte) error) error

// Contents sums up a store.
type Contents struct {
	Broker string
	// Queues leaves out those named SYSTEM.*.
	Queues, Subscriptions int
	// Messages counts a message once for each queue that it is on.
	Messages, Retained int
	// Bytes is the size of all keys and values.
	Bytes int64
}

// Store checks that each of a store's records can be decoded, and that they agree with each other. It tells found of
// each flaw, in plain words. It takes memory for every message, so it is not for a broker's own process.
func Store(read Reader, found func(flaw string)) (Contents, error) {
	s := newVerifier(found)
	err := s.run(read)
	return s.Contents, err
}

// A verifier relies on the order of keys: a record is checked against the kinds that sort before its own.
type verifier struct {
	Contents
	found func(string)
	// A salvage listens for the records and the entries that are sound.
	soundRecord   func(key, value []byte)
	soundRetained func(*format.Retained)
	soundBlock    func(t *backlogTally, lane uint64, entries []format.BlockEntry)

	// identity says which format the records are in. Until it is found, the oldest is assumed.
	identity format.Identity
	seen     map[format.Kind]bool
	// lastNumber is what the store says, and highest the highest number in use.
	lastNumber, highest uint64
	clients             map[format.ClientID]bool
	// queues has the backlog of each queue, which is nil unless the queue is local.
	queues map[string]*backlogTally
	// queueless are the subscriptions whose managed queue is missing.
	queueless []*format.SubscriptionRecord
	retained  retainedTally
	backlogVerifier
}

func newVerifier(found func(string)) *verifier {
	return &verifier{
		found: found, soundRetained: func(*format.Retained) {}, soundRecord: func(_, _ []byte) {}, soundBlock: func(*backlogTally, uint64, []format.BlockEntry) {},
		seen: map[format.Kind]bool{}, clients: map[format.ClientID]bool{}, queues: map[string]*backlogTally{}, backlogVerifier: newBacklogVerifier(),
	}
}

// A recordKind is what the keys that start with one byte hold.
type recordKind struct {
	name  string
	check func(key, value []byte) error
}

func (s *verifier) kinds() map[format.Kind]recordKind {
	return map[format.Kind]recordKind{
		format.KindIdentity:       {"the broker's name", strictly(s, s.checkIdentity)},
		format.KindBroker:         {"the QMGR's attributes", parses[format.BrokerDefinition](s)},
		format.KindClient:         {"a client's session", strictly(s, func(r *format.ClientRecord) error { s.clients[r.ID] = true; return nil })},
		format.KindSummary:        {"a queue's summary", s.checkSummary},
		format.KindRouting:        {"the routing of publications", parses[format.RoutingRecord](s)},
		format.KindClientState:    {"a client's state", s.checkState},
		format.KindWill:           {"a will that is due", parses[format.Will](s)},
		format.KindMissed:         {"a count of missed publications", func(key, value []byte) error { _, err := format.DecodeCount(key, value, math.MaxInt32); return err }},
		format.KindLastNumber:     {"the last number given out", s.checkLastNumber},
		format.KindRecord:         {"a definition", parses[format.Record](s)},
		format.KindPublisher:      {"a publisher's sequence numbers", func(key, value []byte) error { _, err := format.DecodePublisher(key, value); return err }},
		format.KindRecentIDs:      {"some duplicate ids", checkTakenIDs},
		format.KindIDBucket:       {"some duplicate ids", checkTakenIDs},
		format.KindQueue:          {"a queue", strictly(s, s.checkQueue)},
		format.Format1Relayed:     {"another broker's retained publication", s.checkFormat1Retained},
		format.Format1Retained:    {"a retained publication", s.checkFormat1Retained},
		format.KindRetained:       {"a retained publication", s.checkRetained},
		format.KindRetainedLarge:  {"a retained publication", s.checkRetained},
		format.KindRetainedExpiry: {"a retained publication's time of expiry", s.checkRetainedExpiry},
		format.KindRetainedCounts: {"the count of retained publications", strictly(s, func(c *format.RetainedCounts) error { s.retained.claimed = *c; return nil })},
		format.KindSubscription:   {"a subscription", strictly(s, s.checkSubscription)},
		format.KindTopic:          {"a topic object", parses[format.TopicDefinition](s)},
		format.KindReceiver:       {"a receiving channel's state", parses[format.ReceiverState](s)},
		format.KindSender:         {"a sending channel's state", parses[format.SenderState](s)},
		format.KindInDoubt:        {"a batch in doubt", func(key, value []byte) error { _, err := format.DecodeInDoubtBatch(key, value); return err }},
		format.KindCopies:         {"a count of copies", s.checkCopies},
		format.KindExpiry:         {"an entry in the index of expiries", s.checkExpiry},
		format.KindIndex:          {"an index entry", s.checkIndex},
		format.KindMessage:        {"a message", s.checkMessage},
		format.KindEntry:          {"a block of a queue's entries", s.checkEntry},
	}
}

func checkTakenIDs(key, value []byte) error { return format.TakenIDs(value).Check(key) }

// strictly is like format.FromJSON, but also reports a field that loading would pass over in silence.
func strictly[T any](s *verifier, check func(*T) error) func(key, value []byte) error {
	return func(key, value []byte) error {
		if err := format.FromJSON(check)(key, value); err != nil {
			return err
		}
		d := json.NewDecoder(bytes.NewReader(value))
		d.DisallowUnknownFields()
		if err := d.Decode(new(T)); err != nil {
			s.flawf("this release does not know all of the record with key %x: %v", key, err)
		}
		return nil
	}
}

func parses[T any](s *verifier) func(key, value []byte) error {
	return strictly(s, func(*T) error { return nil })
}

// errUseless is for a record that can be read, but has lost what it belongs to. That has been reported.
var errUseless = errors.New("the record is of no use")

func (s *verifier) flawf(words string, args ...any) { s.found(fmt.Sprintf(words, args...)) }

func (s *verifier) run(read Reader) error {
	kinds := s.kinds()
	err := read(func(key, value []byte) error {
		s.Bytes += int64(len(key) + len(value))
		kind, known := kinds[format.Kind(key[0])]
		if !known {
			s.flawf("the record with key %x is of an unknown kind", key)
			return nil
		}
		value, err := s.identity.Upgraded(key, value)
		if err == nil {
			err = kind.check(key, value)
		}
		switch {
		case err == nil:
			s.seen[format.Kind(key[0])] = true
			s.soundRecord(key, value)
		case errors.Is(err, sdk.ErrDamaged):
			s.flawf("%s, with key %x, cannot be read", kind.name, key)
		case !errors.Is(err, errUseless):
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.finishBlock()
	for _, kind := range []format.Kind{format.KindIdentity, format.KindBroker, format.KindLastNumber} {
		if !s.seen[kind] {
			s.flawf("the record of %s is missing", kinds[kind].name)
		}
	}
	if s.seen[format.KindLastNumber] && s.highest > s.lastNumber {
		s.flawf("number %d is in use, though the last given out was %d", s.highest, s.lastNumber)
	}
	s.compareBacklogs()
	s.compareCopies()
	s.compareRetained()
	return nil
}

func (s *verifier) checkIdentity(id *format.Identity) error {
	s.Broker, s.identity = id.Name, *id
	return id.Check()
}

func (s *verifier) checkLastNumber(key, value []byte) (err error) {
	s.lastNumber, err = format.DecodeCount(key, value, math.MaxInt)
	return err
}

func (s *verifier) checkState(key, value []byte) error {
	state, err := format.DecodeClientState(key, value)
	if owner := state.Client; err == nil && !s.clients[owner] {
		s.flawf("the session of %s client %q is missing, though some of its state is there", owner.Protocol, owner.ID)
		return errUseless
	}
	return err
}

func (s *verifier) checkQueue(q *format.QueueRecord) error {
	if !strings.HasPrefix(q.Name, "SYSTEM.") {
		s.Queues++
	}
	s.queues[q.Name] = nil
	if q.Type == format.LocalQueue {
		s.queues[q.Name] = s.backlog(q.Backlog)
		s.queues[q.Name].queue = q
	}
	return nil
}

func (s *verifier) checkSubscription(sub *format.SubscriptionRecord) error {
	if _, err := core.ParsePattern(sub.FullTopic, sub.Wildcards); err != nil {
		return format.Damaged(format.KindSubscription.Numbered(sub.Number))
	}
	s.Subscriptions++
	s.highest = max(s.highest, sub.Number)
	label := cmp.Or(sub.Name, sub.FullTopic)
	if s.queues[sub.ManagedQueue] != nil {
		s.queues[sub.ManagedQueue].subscription = label
	} else if sub.ManagedQueue != "" {
		s.flawf("the queue of subscription %q is missing", label)
		s.queueless = append(s.queueless, sub)
	}
	return nil
}
