package network

import (
	"cmp"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// A Type is a CHLTYPE.
type Type string

// The types of channel that join brokers.
const (
	Sender          Type = "SDR"
	Receiver        Type = "RCVR"
	ClusterSender   Type = "CLUSSDR"
	ClusterReceiver Type = "CLUSRCVR"
)

// Sends reports whether channels of the type make connections, rather than accept them.
func (t Type) Sends() bool { return t == Sender || t == ClusterSender }

// partner is the type that the other end of a sending channel has.
func (t Type) partner() Type {
	if t == ClusterSender {
		return ClusterReceiver
	}
	return Receiver
}

// A Definition is what DEFINE CHANNEL says.
type Definition struct {
	Name     string
	Type     Type
	ConnName string
	Queue    string // XMITQ
	// Clusters are CLUSTER, or the names in CLUSNL.
	Clusters []string

	User          string             // MCAUSER
	PeerSubject   string             // SSLPEER
	Protection    chlauth.Protection // SSLCIPH and the like
	NoDeadLetters bool               // USEDLQ(NO)
	LongestWait   time.Duration      // SHORTTMR

	Priority, Rank, Weight int // CLWLPRTY, CLWLRANK and CLWLWGHT
}

// principal is whose rights the peer of a receiving channel has.
func (d Definition) principal() rights.Principal {
	return rights.Principal{User: d.User, Unrestricted: d.User == ""}
}

// Define replaces the node's definitions. A channel whose definition has changed connects afresh.
func (n *Node) Define(definitions []Definition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.definitions
	n.definitions = map[string]Definition{}
	for _, d := range definitions {
		n.definitions[d.Name] = d
		if d.Type == Sender && n.depth(d.Queue) > 0 && n.triggered(d.Queue) {
			n.demanded[d.Queue] = true
		}
	}
	for name, d := range old {
		if !reflect.DeepEqual(d, n.definitions[name]) {
			delete(n.clusterSenders, name)
			n.cancelChannel(name, sdk.Errorf(sdk.ReasonChannelUnavailable, "channel %s has been changed or deleted at %s", name, n.Name()))
		}
	}
	n.reconcile()
}

// Definitions lists the channels that join brokers, by name.
func (n *Node) Definitions() []Definition {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.SortedFunc(maps.Values(n.definitions), func(a, b Definition) int { return cmp.Compare(a.Name, b.Name) })
}

// A Member is another broker in one of this broker's clusters. Channel and ConnName are those of its CLUSRCVR.
type Member struct{ Name, Cluster, Channel, ConnName string }

// SetMembers says which brokers are reached by channels made on demand. Of several entries for one, the first counts.
func (n *Node) SetMembers(members []Member) {
	byName := make(map[string]Member, len(members))
	for _, m := range slices.Backward(members) {
		byName[m.Name] = m
	}
	delete(byName, n.Name())
	n.mu.Lock()
	defer n.mu.Unlock()
	if maps.Equal(byName, *n.members.Load()) {
		return
	}
	n.members.Store(&byName)
	n.table.SetMembers(func(broker string) bool { return byName[broker] != Member{} })
	n.reconcile()
}

// ConnNameOf spells host:port as host(port), and leaves anything else as it is.
func ConnNameOf(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && !strings.ContainsAny(address, "(,") {
		return host + "(" + port + ")"
	}
	return address
}

const defaultPort = "1414"

// ParseConnName turns a CONNAME, such as "a(1414),b(1415)", into addresses of the form host:port.
func ParseConnName(connName string) (addresses []string, _ error) {
	for entry := range strings.SplitSeq(connName, ",") {
		entry = strings.TrimSpace(entry)
		host, port, closed := entry, defaultPort, true
		if before, after, found := strings.Cut(entry, "("); found {
			host = strings.TrimSpace(before)
			port, closed = strings.CutSuffix(after, ")")
		} else if before, after, err := net.SplitHostPort(entry); err == nil {
			host, port = before, after
		}
		host = strings.Trim(host, "[]")
		number, err := strconv.ParseUint(strings.TrimSpace(port), 10, 16)
		if err != nil || number == 0 || !closed || host == "" || strings.ContainsAny(host, " ()/") {
			return nil, sdk.Errorf(sdk.ReasonChannelConfig, "CONNAME(%q) is not host(port), or several of those joined by commas", connName)
		}
		addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(int(number))))
	}
	return addresses, nil
}
