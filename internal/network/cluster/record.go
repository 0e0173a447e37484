// Package cluster keeps a broker in its clusters. Each member announces one [Record] to a full repository, watches
// for those of the others, and turns them into a [View]. Only full repositories touch etcd.
package cluster

import (
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
)

// These types are stored and sent as JSON, so their field names are part of the format.

// A Record is all that one broker tells one cluster. Only that broker writes it.
type Record struct {
	Member Member
	Topics []Topic `json:",omitempty"`
	Queues []Queue `json:",omitempty"`
}

// A Member is a broker's place in one cluster.
type Member struct {
	Cluster, Name string
	// ID is the QMID, which tells apart two brokers of one name.
	ID string
	// Channel and ConnName are the name and CONNAME of its CLUSRCVR channel.
	Channel, ConnName string
	// Addresses are where its native clients connect, as host:port.
	Addresses []string          `json:",omitempty"`
	Labels    map[string]string `json:",omitempty"`

	Repository     bool `json:",omitempty"` // it is a full repository
	Suspended      bool `json:",omitempty"` // SUSPEND QMGR: to be chosen only if no other will do
	PubSubDisabled bool `json:",omitempty"` // PSCLUS(DISABLED)

	Priority, Rank, Weight int `json:",omitempty"` // CLWLPRTY, CLWLRANK and CLWLWGHT
}

// A Route is CLROUTE.
type Route string

// The values of CLROUTE.
const (
	Direct    Route = "DIRECT"
	TopicHost Route = "TOPICHOST"
)

// A State is CLSTATE.
type State string

// The values of CLSTATE.
const (
	Active  State = "ACTIVE"
	Pending State = "PENDING" // no repository has taken it yet
	Invalid State = "INVALID" // a repository has refused it
)

// A Topic is one broker's definition of a cluster topic. Under [TopicHost], its owner is a host.
type Topic struct {
	Cluster, Owner string
	Name           string
	Topic          string // TOPICSTR
	Route          Route
	Force          bool `json:",omitempty"` // PROXYSUB(FORCE)
	Block          bool `json:",omitempty"` // WILDCARD(BLOCK)
	Attributes     core.TopicAttributes
	Description    string `json:",omitempty"`
	Altered        time.Time

	State State
	// Problem says why it is Invalid.
	Problem string `json:",omitempty"`
}

// covers reports whether topic is at or below t.
func (t Topic) covers(topic string) bool {
	rest, below := strings.CutPrefix(topic, t.Topic)
	return below && (rest == "" || rest[0] == '/' || t.Topic == "")
}

// A Queue is one point of a cluster queue.
type Queue struct {
	Cluster, Owner string
	Name           string
	Type           core.QueueType

	PutDisabled     bool `json:",omitempty"` // PUT
	NotFixed        bool `json:",omitempty"` // DEFBIND(NOTFIXED)
	Persistent      bool `json:",omitempty"` // DEFPSIST
	DefaultPriority int  `json:",omitempty"` // DEFPRTY
	Priority, Rank  int  `json:",omitempty"` // CLWLPRTY and CLWLRANK

	Description string `json:",omitempty"`
	Altered     time.Time
}
