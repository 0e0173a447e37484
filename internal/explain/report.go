// Package explain answers "why did my subscriber not get it?": what would become of a message, and what became of
// those on a dead-letter queue.
package explain

import (
	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/sdk"
)

// A Report is what would become of one send. Its JSON is what `graftmq explain --json` prints.
type Report struct {
	// Topic is the whole topic string. Queue is set instead for a put that reaches a queue.
	Topic string `json:"topic"`
	Queue string `json:"queue,omitempty"`
	// Point is the broker whose point of a partitioned queue would take it.
	Point string `json:"point,omitempty"`
	User  string `json:"user"`

	// Reason is what the sender would be told: why it is refused, a warning, or nothing.
	Accepted   bool       `json:"accepted"`
	Reason     sdk.Reason `json:"reason"`
	ReasonName string     `json:"reason_name"`
	Detail     string     `json:"detail,omitempty"`

	// Message is nil if the destination could not be resolved, so that no default is known.
	Message *Message `json:"message,omitempty"`
	// WinningLevel is the SUBLEVEL that takes the publication, if one does.
	WinningLevel *int `json:"winning_level"`
	Retains      bool `json:"retains"`
	Slowed       bool `json:"slowed"`
	// SlowedBy names the queue or subscription whose backlog the sender would wait for.
	SlowedBy string `json:"slowed_by,omitempty"`

	// Duplicate is set if it would be acknowledged and go no further.
	Duplicate bool `json:"duplicate,omitempty"`
	// InHistory is set if the topic's history would keep it.
	InHistory bool `json:"in_history,omitempty"`
	// Streams are the copies that STREAMQs would be offered, and Reports the kinds that the sender has asked for.
	Streams []Stream `json:"streams,omitempty"`
	Reports []string `json:"reports,omitempty"`
	// Waits says why a put would not reach an application yet.
	Waits string `json:"waits,omitempty"`

	// Hop is set for a put to another broker. Stays says why a publication on a broker in a network reaches no other.
	Hop   *Hop   `json:"hop,omitempty"`
	Stays string `json:"stays,omitempty"`

	Attributes    []Attribute    `json:"attributes"`
	Subscriptions []Subscription `json:"subscriptions"`
	// NearMisses are the closest few, and MoreNearMisses counts the rest.
	NearMisses     []Subscription `json:"near_misses"`
	MoreNearMisses int            `json:"more_near_misses,omitempty"`
	// Partial is set if the user may not display everything. It does not tell whether anything was left out.
	Partial bool `json:"partial"`
}

// A Message is a message's headers once its destination's defaults apply.
type Message struct {
	Bytes      int  `json:"bytes"`
	Persistent bool `json:"persistent"`
	Priority   int  `json:"priority"`
	Level      int  `json:"level"`
	// Expiry and Delay are durations such as "5s", or empty.
	Expiry string `json:"expiry,omitempty"`
	Delay  string `json:"delay,omitempty"`
	Group  string `json:"group,omitempty"`
}

// A Stream is the copy that a queue would give its STREAMQ, and why that would not take it.
type Stream struct {
	From   string     `json:"from"`
	To     string     `json:"to"`
	Reason sdk.Reason `json:"reason,omitempty"`
}

// An Attribute is a topic attribute in force.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// From is the topic object that sets it. It is empty for a built-in value, and for an object that is Hidden.
	From   string `json:"from"`
	Hidden bool   `json:"hidden,omitempty"`
}

// A Subscription is one subscription's part in a [Report].
type Subscription struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Topic    string `json:"topic"`
	Selector string `json:"selector,omitempty"`
	Engine   string `json:"engine,omitempty"`
	Level    int    `json:"level"`
	Durable  bool   `json:"durable"`
	// Proxy is set if it stands for another broker.
	Proxy bool `json:"proxy,omitempty"`

	Verdict core.Verdict `json:"verdict"`
	// Queue is where its copy would go, and Reason why its own queue would not take it.
	Queue   string     `json:"queue,omitempty"`
	Managed bool       `json:"managed"`
	Reason  sdk.Reason `json:"reason,omitempty"`
	Detail  string     `json:"detail,omitempty"`
	// Waits says why a copy that reaches its queue would not reach an application yet.
	Waits string `json:"waits,omitempty"`
	// Hop is set if the copy is for another broker.
	Hop *Hop `json:"hop,omitempty"`
}

// The verdicts of near misses, beside [core.Blocked].
const (
	LetterCase     core.Verdict = "letter-case"
	StraySlash     core.Verdict = "stray-slash"
	StrayBlank     core.Verdict = "stray-blank"
	WrongWildcards core.Verdict = "wrong-wildcards"
	WrongSeparator core.Verdict = "wrong-separator"
	RepeatedPrefix core.Verdict = "repeated-prefix"
	Misspelt       core.Verdict = "misspelt"
	OneLevelOff    core.Verdict = "one-level-off"
)
