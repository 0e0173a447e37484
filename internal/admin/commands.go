package admin

import (
	"slices"
	"strings"
	"sync"

	"github.com/graftmq/graftmq/internal/admin/schema"
)

// A command is a verb and a noun, with what may follow them and what they do.
type command struct {
	verb, noun, about string
	// kind and typ are what the name in parentheses names.
	kind   *schema.Kind
	typ    string
	naming naming
	// sets is true if the kind's attributes may be given.
	sets    bool
	options []schema.Attribute
	// views are what a DISPLAY shows, by its TYPE option. The empty key has the usual one.
	views map[string]*schema.Kind
	// idle is true of a command that never does anything, and anyParameters of one that does not even read them.
	idle, anyParameters bool
	// check, if set, finds what the tables cannot.
	check func(*request) error
	run   func(*call) error
}

type naming int

const (
	named naming = iota
	unnamed
	optionallyNamed
	// namedOrID takes a name, the option SUBID, or both.
	namedOrID
)

func (c *command) String() string { return c.verb + " " + c.noun }

func (c *command) target() schema.Object {
	if c.typ == "" {
		return schema.Object{Kind: c.kind}
	}
	return schema.Object{Kind: c.kind, Values: schema.Values{c.kind.TypeKey: c.typ}}
}

// sharingOptions go with any command on z/OS, and mean nothing elsewhere.
var sharingOptions = schema.ZOS("CMDSCOPE QSGDISP")

func (c *command) option(keyword string) *schema.Attribute {
	for _, options := range [][]schema.Attribute{c.options, sharingOptions} {
		if i := slices.IndexFunc(options, func(a schema.Attribute) bool { return slices.Contains(a.Keywords(), keyword) }); i >= 0 {
			return &options[i]
		}
	}
	return nil
}

var (
	allOption      = schema.Word("ALL", "Shows every attribute.")
	mqOnlyOption   = schema.Word("MQONLY", "Leaves out the attributes that MQ lacks, unless they are named.")
	forceOption    = schema.Word("FORCE", "Accepted; a change never needs forcing.")
	ignoreState    = schema.Choice("IGNSTATE", "NO YES", "YES succeeds if there is nothing to do.")
	idOption       = schema.Text("SUBID", schema.MaxName, "Names a subscription by its id.")
	subscriberKind = []schema.Attribute{
		idOption,
		schema.Choice("DURABLE", "ALL YES NO", "Only durable subscriptions, or only the others."),
		schema.Choice("SUBTYPE", "USER ALL ADMIN API PROXY", "Only subscriptions made in that way; USER is ADMIN and API."),
	}
)

// allCommands is set on first use, because what the commands do leads back to the list of them.
var (
	allCommands  []*command
	listCommands sync.Once
)

func commands() []*command {
	listCommands.Do(func() {
		allCommands = slices.Concat(definitionCommands(), statusCommands(), messageCommands(), channelCommands(), clusterCommands(), inDoubtCommands(), pubsubCommands(), sessionCommands(), authorityCommands(), limitCommands(), inertCommands())
	})
	return allCommands
}

func verbs() []string {
	var verbs []string
	for _, c := range commands() {
		verbs = append(verbs, c.verb)
	}
	slices.Sort(verbs)
	return slices.Compact(verbs)
}

func nounsOf(verb string) []string {
	var nouns []string
	for _, c := range commands() {
		if c.verb == verb {
			nouns = append(nouns, c.noun)
		}
	}
	slices.Sort(nouns)
	return nouns
}

func definitionCommands() []*command {
	forgetOption := schema.Choice("AUTHREC", "YES NO", "Whether the authority records for exactly this name go too.")
	purgeOption := schema.Toggle("PURGE", "Whether to delete a queue that holds messages.")
	queueFilters := []schema.Attribute{
		schema.Text("CLUSTER", schema.MaxName, "Only queues in that cluster."),
		schema.Text("CLUSNL", schema.MaxName, "Only queues with that list of clusters."),
		schema.Choice("TARGTYPE", "ALL QUEUE TOPIC", "Only aliases of that sort."),
		schema.Word("CLUSINFO", "Adds the points of cluster queues on all members."),
	}
	all := []*command{
		{verb: "ALTER", noun: "QMGR", about: "Changes the broker's attributes.", kind: schema.Brokers, naming: unnamed, sets: true,
			options: []schema.Attribute{forceOption}, run: (*call).alter},
		displayOf("QMGR", schema.Brokers, (*call).displayBroker, attributeGroups()...).withNaming(unnamed),
		displayOf("QUEUE", schema.Queues, (*call).display, append(queueFilters, schema.Choice("TYPE", "ALL "+schema.QueueTypes+" QCLUSTER", "Only queues of that type."))...).
			withView("QCLUSTER", schema.ClusterQueues),
		{verb: "DELETE", noun: "QUEUE", about: "Deletes a queue of any type.", kind: schema.Queues, run: (*call).delete,
			options: []schema.Attribute{forgetOption, purgeOption, ignoreState}},
		{verb: "CLEAR", noun: "QLOCAL", about: "Deletes a queue's messages.", kind: schema.Queues, typ: "QLOCAL", run: (*call).clearQueue},
		displayOf("TOPIC", schema.Topics, (*call).display,
			schema.Choice("TYPE", "LOCAL ALL CLUSTER", "Only objects defined here, or in a cluster."),
			schema.Text("CLUSTER", schema.MaxName, "Only topics in that cluster."),
			schema.Word("CLUSINFO", "Adds the cluster topics of all members.")).withView("CLUSTER", schema.ClusterTopics),
		{verb: "CLEAR", noun: "TOPICSTR", about: "Deletes the retained publications of the topics that a pattern matches.", run: (*call).clearRetained, options: []schema.Attribute{
			schema.Choice("CLRTYPE", "RETAINED", "What to clear."),
			schema.Choice("SCOPE", "LOCAL GLOBAL", "GLOBAL also clears them on every broker that shares their topics."),
		}},
		displayOf("SUB", schema.Subscriptions, (*call).displaySubscriptions, append(subscriberKind,
			schema.Choice("DISTYPE", "RESOLVED DEFINED", "Whether TOPICSTR is shown joined with TOPICOBJ's string."),
			schema.Word("SUMMARY", "Shows the destination, owner and topic."))...).withNaming(namedOrID),
		displayOf("CHANNEL", schema.Channels, (*call).display,
			schema.Choice("CHLTYPE", "ALL "+schema.ClassicChannels+" AMQP MQTT", "Only channels of that type."),
			schema.Choice("TYPE", "ALL "+schema.ClassicChannels+" AMQP MQTT", "The same as CHLTYPE.")),
		displayOf("LISTENER", schema.Listeners, (*call).display, schema.Choice("TRPTYPE", "ALL TCP LU62 NETBIOS SPX", "Only listeners of that type.")),
		displayOf("AUTHINFO", schema.AuthInfos, (*call).display, schema.Choice("AUTHTYPE", "ALL CRLLDAP OCSP "+schema.PasswordChecks, "Only objects of that type.")),
		{verb: "SET", noun: "CHLAUTH", about: "Adds, replaces or removes a record.", kind: schema.ChannelRules, sets: true, run: (*call).setChannelRule,
			options: []schema.Attribute{schema.Choice("ACTION", "ADD REPLACE REMOVE REMOVEALL", "What to do with the record, or with the entries of its list.")}},
		displayOf("CHLAUTH", schema.ChannelRules, (*call).display,
			schema.Choice("TYPE", "ALL BLOCKUSER BLOCKADDR "+schema.MappingRules, "Only records of that type."),
			schema.Choice("MATCH", "GENERIC EXACT RUNCHECK", "EXACT takes a star in the name as part of the profile. RUNCHECK shows the records that would decide on one connection."),
			schema.Text("ADDRESS", 256, "For RUNCHECK: its IP address."), schema.Text("CLNTUSER", 1024, "A client's user."), schema.Text("QMNAME", schema.MaxName, "Or a broker's name."),
			schema.Text("SSLPEER", 1024, "Its certificate's subject."), schema.Text("SSLCERTI", 1024, "And issuer.")),
	}
	for typ := range strings.FieldsSeq(schema.QueueTypes) {
		deleteOptions := []schema.Attribute{forgetOption}
		if typ == "QLOCAL" {
			deleteOptions = append(deleteOptions, purgeOption)
		}
		view := displayOf(typ, schema.Queues, (*call).display, queueFilters...)
		view.typ = typ
		all = append(append(all, view), lifeCycle(schema.Queues, typ, deleteOptions...)...)
	}
	for _, k := range []*schema.Kind{schema.Services, schema.Processes, schema.Namelists, schema.CommInfos} {
		all = append(append(all, displayOf(k.Keyword, k, (*call).display)), lifeCycle(k, "")...)
	}
	return slices.Concat(all, lifeCycle(schema.Topics, "", forgetOption), lifeCycle(schema.Subscriptions, ""), lifeCycle(schema.Listeners, ""), lifeCycle(schema.AuthInfos, ""),
		lifeCycle(schema.Channels, "", schema.Choice("CHLTABLE", "QMGRTBL CLNTTBL", "CLNTTBL picks the CLNTCONN channel, if another has its name."),
			schema.Text("CHLTYPE", 8, "Accepted, for MQTT channels.")))
}

func attributeGroups() []schema.Attribute {
	var groups []schema.Attribute
	for name := range strings.FieldsSeq("CHINIT CLUSTER EVENT PUBSUB SYSTEM") {
		groups = append(groups, schema.Word(name, "The same as ALL."))
	}
	return groups
}

// lifeCycle is DEFINE, ALTER and DELETE for a kind, or for one type of it.
func lifeCycle(k *schema.Kind, typ string, deleteOptions ...schema.Attribute) []*command {
	noun := k.Keyword
	if typ != "" {
		noun = typ
	}
	define := &command{verb: "DEFINE", noun: noun, about: "Creates one.", kind: k, typ: typ, sets: true, run: (*call).define, options: []schema.Attribute{
		schema.Toggle("REPLACE", "Whether to replace one that exists; messages stay."),
		schema.Text("LIKE", schema.MaxLongText, "The object to copy instead of the default one."),
	}}
	alter := &command{verb: "ALTER", noun: noun, about: "Changes the attributes that are given.", kind: k, typ: typ, sets: true, run: (*call).alter}
	remove := &command{verb: "DELETE", noun: noun, about: "Deletes one.", kind: k, typ: typ, run: (*call).delete, options: append(deleteOptions, ignoreState)}
	switch k {
	case schema.Queues:
		define.options, alter.options = append(define.options, forceOption), []schema.Attribute{forceOption}
		if typ == "QLOCAL" {
			define.options = append(define.options, schema.Word("DYNAMIC", "Makes a new queue a permanent dynamic one, which applications may delete. Not in MQ."))
		}
	case schema.Subscriptions:
		define.options = append(define.options,
			schema.Text("SESSION", schema.MaxLongText, "With SUBTYPE(API), a kept session that it lasts with, beside any that it already does. Not in MQ."))
		alter.naming, alter.options = namedOrID, []schema.Attribute{idOption}
		remove.naming, remove.options = namedOrID, append(remove.options, idOption)
	}
	return []*command{define, alter, remove}
}

func displayOf(noun string, k *schema.Kind, run func(*call) error, options ...schema.Attribute) *command {
	return &command{verb: "DISPLAY", noun: noun, about: "Shows attributes.", kind: k, views: map[string]*schema.Kind{"": k}, run: run,
		options: append([]schema.Attribute{allOption, mqOnlyOption}, options...)}
}

func (c *command) withView(typ string, view *schema.Kind) *command {
	c.views[typ] = view
	return c
}

func (c *command) withNaming(n naming) *command {
	c.naming = n
	return c
}
