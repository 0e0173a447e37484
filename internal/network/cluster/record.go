// Package cluster keeps a broker in its clusters. Each member announces one [Record] to a full repository, watches
// for those of the others, and turns them into a [View]. Only full repositories touch etcd.
package cluster

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
)

// These types are stored and sent as JSON, so their field names are part of the format.

// A Record is all that one broker tells one cluster. Only that broker writes it.
type Record struct {
	Member Member  `json:"Member"`
	Topics []Topic `json:"Topics,omitempty"`
	Queues []Queue `json:"Queues,omitempty"`
	// Departure is set once the broker is out of the cluster. The record stays, since a missing one may only mean
	// that the repository has been rebuilt while its owner was down.
	Departure Departure `json:"Departure,omitempty"`
}

// A Departure is how a broker came to be out of a cluster.
type Departure string

// The ways out of a cluster.
const (
	Left    Departure = "LEFT"
	Removed Departure = "REMOVED" // by RESET CLUSTER, the one change that is not the owner's
)

// Key is unique to a record's cluster and broker, and starts with [KeyPrefix].
func (r Record) Key() string { return KeyPrefix(r.Member.Cluster) + r.Member.Name }

// KeyPrefix starts the keys of one cluster's records, and of no others.
func KeyPrefix(cluster string) string { return url.PathEscape(cluster) + "/" }

// present is false also of the zero Record.
func (r Record) present() bool { return r.Member.Name != "" && r.Departure == "" }

func (r Record) newerThan(other Record) bool { return r.Member.Announced.After(other.Member.Announced) }

// sameContent reports whether two records have the same content, whenever they were announced.
func (r Record) sameContent(other Record) bool {
	r.Member.Announced = other.Member.Announced
	return bytes.Equal(encode(r), encode(other))
}

// encode is for this package's types, all of which JSON can hold.
func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

// A Member is a broker's place in one cluster.
type Member struct {
	Cluster string `json:"Cluster"`
	Name    string `json:"Name"`
	// ID is the QMID, which tells apart two brokers of one name.
	ID string `json:"ID"`
	// Channel and ConnName are the name and CONNAME of its CLUSRCVR channel.
	Channel  string `json:"Channel"`
	ConnName string `json:"ConnName"`
	// Addresses are where its native clients connect, as host:port.
	Addresses []string          `json:"Addresses,omitempty"`
	Labels    map[string]string `json:"Labels,omitempty"`

	Repository     bool `json:"Repository,omitempty"`     // it is a full repository
	Suspended      bool `json:"Suspended,omitempty"`      // SUSPEND QMGR: to be chosen only if no other will do
	PubSubDisabled bool `json:"PubSubDisabled,omitempty"` // PSCLUS(DISABLED)

	Priority int `json:"Priority,omitempty"` // CLWLPRTY
	Rank     int `json:"Rank,omitempty"`     // CLWLRANK
	Weight   int `json:"Weight,omitempty"`   // CLWLWGHT

	// Role is set on a full repository.
	Role Role `json:"Role,omitempty"`
	// Announced is when a repository took the record. It rises with every change, whatever the clocks say.
	Announced time.Time `json:"Announced,omitzero"`
}

func (m Member) contact() Contact {
	return Contact{Broker: m.Name, Channel: m.Channel, ConnName: m.ConnName}
}

// A Role is a full repository's part in etcd.
type Role string

// The roles of a full repository.
const (
	Voter    Role = "VOTER"
	Learner  Role = "LEARNER"
	External Role = "EXTERNAL" // it is a client of an etcd that runs elsewhere
)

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
	Cluster     string               `json:"Cluster"`
	Owner       string               `json:"Owner"`
	Name        string               `json:"Name"`
	Topic       string               `json:"Topic"` // TOPICSTR
	Route       Route                `json:"Route"`
	Force       bool                 `json:"Force,omitempty"` // PROXYSUB(FORCE)
	Block       bool                 `json:"Block,omitempty"` // WILDCARD(BLOCK)
	Attributes  core.TopicAttributes `json:"Attributes"`
	Description string               `json:"Description,omitempty"`
	Altered     time.Time            `json:"Altered"`

	State State `json:"State"`
	// Problem says why it is not Active.
	Problem string `json:"Problem,omitempty"`
}

// covers reports whether topic is at or below t.
func (t Topic) covers(topic string) bool {
	rest, below := strings.CutPrefix(topic, t.Topic)
	return below && (rest == "" || rest[0] == '/' || t.Topic == "")
}

// A Queue is one point of a cluster queue.
type Queue struct {
	Cluster string           `json:"Cluster"`
	Owner   string           `json:"Owner"`
	Name    string           `json:"Name"`
	Type    format.QueueType `json:"Type"`

	PutDisabled     bool `json:"PutDisabled,omitempty"`     // PUT
	NotFixed        bool `json:"NotFixed,omitempty"`        // DEFBIND(NOTFIXED)
	Persistent      bool `json:"Persistent,omitempty"`      // DEFPSIST
	DefaultPriority int  `json:"DefaultPriority,omitempty"` // DEFPRTY
	CheckMessageIDs bool `json:"CheckMessageIDs,omitempty"` // DUPCHECK(MSGID)
	Priority        int  `json:"Priority,omitempty"`        // CLWLPRTY
	Rank            int  `json:"Rank,omitempty"`            // CLWLRANK

	Description string    `json:"Description,omitempty"`
	Altered     time.Time `json:"Altered"`
}
