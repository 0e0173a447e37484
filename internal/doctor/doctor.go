// Package doctor looks over a running broker for what will hurt, and says what to do about it. It changes nothing and
// checks no rights.
package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/pubsub"
	"github.com/graftmq/graftmq/internal/network/topology"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
)

// Facts are all that the checks look at.
type Facts struct {
	Broker   *broker.Broker
	Settings *config.Config
	Now      time.Time

	Listeners []Listener
	Plugins   []plugins.Status
	// Redundancy is that of a store that instances can share. RedundancyError is why it is not known.
	Redundancy      sdk.Redundancy
	RedundancyError error

	Channels    []network.Definition
	Links       []topology.Link
	Relations   []pubsub.Relation
	Clusters    *cluster.View
	Memberships []cluster.Membership
}

// A Severity says how soon a finding needs attention.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // messages are refused, stuck or exposed now
	Warning  Severity = "warning"  // they will be
	Note     Severity = "note"     // a risk that may well have been chosen
)

func (s Severity) rank() int { return slices.Index([]Severity{Critical, Warning, Note}, s) }

// A Finding is one problem. Its JSON is what `graftmq doctor --json` prints.
type Finding struct {
	Severity Severity `json:"severity"`
	// Check names the kind of problem, as the manual lists it.
	Check string `json:"check"`
	// Subject is the name of the queue, channel or other thing that has it.
	Subject string `json:"subject"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Command is MQSC for the remedy, if there is such.
	Command string `json:"command,omitempty"`
	// More counts the findings of this check that are left out after this one.
	More int `json:"more,omitempty"`
}

// perCheck bounds the findings of one kind, so that a thousand of it cannot bury the others.
const perCheck = 10

type examination struct {
	Facts
	findings map[string][]Finding
	found    map[string]int
}

// Examine returns the findings, the most severe first.
func Examine(facts Facts) []Finding {
	e := &examination{Facts: facts, findings: map[string][]Finding{}, found: map[string]int{}}
	e.checkStore()
	e.checkRedundancy()
	e.checkPlugins()
	e.checkLimits()
	e.checkListeners()
	e.checkDeadLetterQueue()
	e.checkQueues()
	e.checkSubscriptions()
	e.checkSelectors()
	e.checkChannels()
	e.checkChannelRules()
	e.checkRelations()
	e.checkClusters()
	e.checkTransactions()

	var all []Finding
	for check, findings := range e.findings {
		findings[len(findings)-1].More = e.found[check] - len(findings)
		all = append(all, findings...)
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Or(bySeverity(a, b), cmp.Compare(a.Check, b.Check)) })
	return all
}

func bySeverity(a, b Finding) int { return a.Severity.rank() - b.Severity.rank() }

func (e *examination) report(f Finding) {
	e.found[f.Check]++
	findings := slices.Concat(e.findings[f.Check], []Finding{f})
	slices.SortStableFunc(findings, bySeverity)
	e.findings[f.Check] = findings[:min(len(findings), perCheck)]
}

// nearly reports whether used is at four fifths of its limit.
func nearly(used, limit int) bool { return used > 0 && used >= limit-limit/5 }

// roughly spells a time in its largest unit of which there are at least two.
func roughly(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return prose.Count(int(d.Hours()/24), "day")
	case d >= 2*time.Hour:
		return prose.Count(int(d.Hours()), "hour")
	case d >= 2*time.Minute:
		return prose.Count(int(d.Minutes()), "minute")
	}
	return prose.Count(int(d.Seconds()), "second")
}
