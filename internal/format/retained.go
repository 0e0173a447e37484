package format

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/graftmq/graftmq/internal/row"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// MaxKeyedTopic is how much of a topic a retained publication's key has. A longer topic is cut there, and followed by
	// its digest, so only such topics are out of order among themselves.
	MaxKeyedTopic = 440
	// largeRetained is the size above which a message is stored apart, so that a page of records is never large.
	largeRetained = 4 << 10
)

// A Retained is a topic's retained publication.
type Retained struct {
	// Message has only its topic, id, origin, scope and times if Outline is set. The rest is then under [Retained.LargeKey].
	Message *sdk.Message
	Outline bool
	// Path is how it came, if another broker published it.
	Path string
	// Number tells it from the topic's other publications, and whether it is older than a subscription.
	Number uint64
	// Size is [SizeOf] the whole message.
	Size int
	// Volatile marks one that is in the store only for lack of memory. It counts for nothing after a restart.
	Volatile bool
}

// RetainedKey is the key of a topic's retained publication. Keys are in the order of their topics.
func RetainedKey(topic string) string {
	if len(topic) <= MaxKeyedTopic {
		return string(rune(KindRetained)) + topic
	}
	digest := sha256.Sum256([]byte(topic))
	return RetainedKey(topic[:MaxKeyedTopic]) + string(digest[:])
}

// Large reports whether the message is stored apart.
func (r *Retained) Large() bool { return r.Size > largeRetained }

// Expires is when the publication ends.
func (r *Retained) Expires() Instant { return max(InstantOf(r.Message.ExpiresAt), 0) }

// LargeKey is where a large publication is stored whole.
func (r *Retained) LargeKey() []byte {
	return KindRetainedLarge.Named(RetainedKey(r.Message.Topic)[1:])
}

// ExpiryKey finds a publication that expires by its time.
func (r *Retained) ExpiryKey() []byte {
	return append(KindRetainedExpiry.Numbered(uint64(r.Expires())), RetainedKey(r.Message.Topic)[1:]...)
}

// SplitExpiryKey undoes [Retained.ExpiryKey], and gives the publication's own key.
func SplitExpiryKey(key []byte) (at Instant, retainedKey string, _ error) {
	if len(key) <= NumberKeyBytes {
		return 0, "", Damaged(key)
	}
	return Instant(binary.BigEndian.Uint64(key[1:])), string(KindRetained.Named(string(key[NumberKeyBytes:]))), nil
}

// Store gives put the records of a publication that has its whole message.
func (r *Retained) Store(put func(key, value []byte)) {
	listed := *r
	if m := r.Message; r.Large() {
		put(r.LargeKey(), r.encode())
		listed.Message = &sdk.Message{Topic: m.Topic, ID: m.ID, Origin: m.Origin, Timestamp: m.Timestamp, ExpiresAt: m.ExpiresAt}
		if scope, local := m.Annotations[sdk.LocalScope]; local {
			listed.Message.Annotations = map[string][]byte{sdk.LocalScope: scope}
		}
		listed.Outline = true
	}
	put([]byte(RetainedKey(r.Message.Topic)), listed.encode())
	if r.Expires() != Never {
		put(r.ExpiryKey(), []byte{0}) // An empty value would delete the key.
	}
}

// OtherKeys are those that [Retained.Store] writes beside the publication's own.
func (r *Retained) OtherKeys() (keys [][]byte) {
	if r.Large() {
		keys = append(keys, r.LargeKey())
	}
	if r.Expires() != Never {
		keys = append(keys, r.ExpiryKey())
	}
	return keys
}

func (r *Retained) encode() []byte {
	const framing = 96
	value := row.AppendFlags(make([]byte, 0, r.Message.Size()+len(r.Path)+framing), r.Outline, r.Volatile)
	value = row.AppendText(row.AppendNumber(row.AppendNumber(value, r.Number), r.Size), r.Path)
	return slices.Clip(row.AppendMessage(value, r.Message))
}

// DecodeRetained reads the value of a KindRetained or KindRetainedLarge key. The message shares memory with value.
func DecodeRetained(key, value []byte) (found Retained, _ error) {
	r := row.Read(value)
	r.Flags(&found.Outline, &found.Volatile)
	found.Number, found.Size, found.Path = r.Number(), r.AtMost(math.MaxInt32), r.Text()
	found.Message = r.Message()
	if RetainedKey(found.Message.Topic)[1:] != string(key[1:]) {
		return found, Damaged(key)
	}
	return found, finish(&r, key)
}

// RetainedCounts count the retained publications in a store, so that a start reads none of them.
type RetainedCounts struct {
	// Lasting outlast a restart. Relayed are those among them that came from other brokers.
	Lasting  int `json:"Lasting"`
	Relayed  int `json:"Relayed"`
	Volatile int `json:"Volatile"`
}

// Add counts a publication as it comes (1) or goes (-1).
func (c *RetainedCounts) Add(r *Retained, change int) {
	if r.Volatile {
		c.Volatile += change
		return
	}
	c.Lasting += change
	if r.Path != "" {
		c.Relayed += change
	}
}

// Change stores the counts. A store without retained publications has no record of them.
func (c *RetainedCounts) Change() sdk.Change {
	if *c == (RetainedCounts{}) {
		return sdk.Change{Key: KindRetainedCounts.Key()}
	}
	return sdk.Change{Key: KindRetainedCounts.Key(), Value: JSON(c)}
}

// An Offer is how far a subscription has got through more retained publications than one page holds. It is replaced,
// and never changed.
type Offer struct {
	// From is the first key that has not been looked at.
	From []byte `json:"From,omitempty"`
	// Newest is the highest number that is offered. Later publications reach the subscription as they are made.
	Newest uint64 `json:"Newest"`
	// Sequence, unless zero, is for the next copy. It is one of those that were taken when the subscription was made, and
	// so is ahead of every live publication's.
	Sequence uint64 `json:"Sequence,omitempty"`
	// LiveFrom, unless zero, is the first sequence of the live publications, which wait until the offer has ended.
	LiveFrom uint64 `json:"LiveFrom,omitempty"`
	// Again is set if the subscriber has asked for them all once more.
	Again bool `json:"Again,omitempty"`
}
