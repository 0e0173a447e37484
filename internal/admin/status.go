package admin

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

func statusCommands() []*command {
	display := func(noun, about string, k *schema.Kind, run func(*call) error, views map[string]*schema.Kind, options ...schema.Attribute) *command {
		c := displayOf(noun, k, run, options...)
		c.about, c.views = about, views
		return c
	}
	return []*command{
		display("QSTATUS", "Shows the state of local queues.", schema.Queues, (*call).displayQueueStatus,
			map[string]*schema.Kind{"": schema.QueueStatuses, "HANDLE": schema.QueueHandles},
			schema.Choice("TYPE", "QUEUE HANDLE", "HANDLE lists the consumers."),
			schema.Choice("OPENTYPE", "ALL INPUT OUTPUT", "Only handles of that sort."),
			schema.Word("MONITOR", "The same as ALL.")),
		display("SBSTATUS", "Shows the state of subscriptions.", schema.Subscriptions, (*call).displaySubscriptionStatus,
			map[string]*schema.Kind{"": schema.SubscriptionStatuses}, subscriberKind...).withNaming(namedOrID),
		display("TPSTATUS", "Shows the topics that a pattern matches, with the attributes in force there.", schema.TopicStatuses, (*call).displayTopicStatus,
			map[string]*schema.Kind{"": schema.TopicStatuses, "SUB": schema.TopicSubscribers, "PUB": schema.TopicPublishers},
			schema.Choice("TYPE", "TOPIC SUB PUB", "SUB lists the subscriptions, and PUB the publishers.")),
		display("CONN", "Shows connections.", schema.Connections, (*call).displayConnections,
			map[string]*schema.Kind{"": schema.Connections, "HANDLE": schema.ConnectionHandles, "ALL": schema.ConnectionHandles, "*": schema.ConnectionHandles},
			schema.Choice("TYPE", "CONN HANDLE ALL *", "HANDLE lists the consumers, and ALL both."),
			schema.Text("EXTCONN", 32, "Accepted; the id alone names a connection.")),
		display("QMSTATUS", "Shows the state of the broker.", schema.BrokerStatuses, (*call).displayBrokerStatus,
			map[string]*schema.Kind{"": schema.BrokerStatuses}, schema.Choice("TYPE", "QMGR", "Accepted; there is one sort of status.")).withNaming(unnamed),
		{verb: "RESET", noun: "QSTATS", about: "Shows what local queues have done since the last reset, and starts the counts again.", kind: schema.Queues,
			run: (*call).resetQueueStatistics},
		{verb: "DISPLAY", noun: "CMDSERV", about: "Says that commands are answered.", naming: unnamed, options: []schema.Attribute{allOption, mqOnlyOption},
			run: (*call).displayCommandServer},
		{verb: "STOP", noun: "CONN", about: "Ends a connection, as if it were lost.", kind: schema.Connections, run: (*call).stopConnection,
			options: []schema.Attribute{schema.Text("EXTCONN", 32, "Accepted; the id alone names a connection.")}},
		{verb: "PING", noun: "QMGR", about: "Checks that the broker answers.", naming: unnamed, run: func(c *call) error {
			return c.done(8415, "ping complete", "do nothing")
		}},
	}
}

func decimal[N int | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func (c *call) displayBroker() error {
	if err := c.require(auth.RightDisplay, c.target); err != nil {
		return err
	}
	// Each of its options is a group of attributes.
	if slices.ContainsFunc(attributeGroups(), func(group schema.Attribute) bool { return c.set(group.Name) }) {
		c.options["ALL"] = "ALL"
	}
	return c.show(mapped(c.catalog(schema.Brokers).list(""), func(o schema.Object) schema.Object { return o.With(schema.Values{"QMID": c.network.ID()}) }))
}

func (c *call) displayBrokerStatus() error {
	if err := c.require(auth.RightDisplay, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	s := c.broker.Status()
	v := schema.Values{
		"CONNS": decimal(s.Connections), "MEMORY": decimal(s.MemoryBytes), "QCOUNT": decimal(s.Queues), "RETCOUNT": decimal(s.Retained),
		"STOREFULL": yesOrNo(s.StoreFull), "DUPLICATES": decimal(s.Counts.Duplicates),
	}
	v.SetTime("STARTDA", "STARTTI", s.Started)
	return c.show(slices.Values([]schema.Object{{Kind: c.view, Name: c.broker.Name(), Values: v}}))
}

func (c *call) displayQueueStatus() error {
	if c.set("MONITOR") {
		c.options["ALL"] = "ALL"
	}
	stem, _ := c.stem()
	return c.show(func(yield func(schema.Object) bool) {
		for q := range c.broker.Queues(stem) {
			if !c.named(q.Name) {
				return
			}
			if q.Type != format.LocalQueue || !c.maySee(schema.Object{Kind: schema.Queues, Name: q.Name}) {
				continue
			}
			for _, v := range c.queueRows(q) {
				if !yield(schema.Object{Kind: c.view, Name: q.Name, Values: v}) {
					return
				}
			}
		}
	})
}

// messageAge is in seconds. It is blank, with a warning, if the store cannot be read.
func (c *call) messageAge(queue string) string {
	oldest, err := c.broker.AwaitOldestMessage(queue)
	switch {
	case err != nil:
		c.warn("the MSGAGE of %s is unknown: %v", queue, err)
		return ""
	case oldest.IsZero():
		return "0"
	}
	return decimal(int(max(time.Since(oldest), 0).Seconds()))
}

// resetQueueStatistics takes DSP and CHG on each queue, as in MQ.
func (c *call) resetQueueStatistics() error {
	if _, generic := c.stem(); !generic {
		o, err := c.find(schema.Object{Kind: schema.Queues, Name: c.target.Name, Values: schema.Values{"TYPE": "QLOCAL"}}, auth.RightDisplay)
		if err = cmp.Or(err, c.require(auth.RightChange, o)); err != nil {
			return err
		}
	}
	c.view, c.options["ALL"] = schema.QueueStatistics, "ALL"
	// The rows go in one reply, since no other change can be made while this one waits for its client.
	reply := sdk.Reply{OK: true, ID: messageID(c.view.Displayed), Message: c.view.Heading}
	for o := range only(c.matching(schema.Queues), func(o schema.Object) bool { return c.require(auth.RightChange, o) == nil }) {
		if s, local := c.broker.ResetQueueStatistics(o.Name); local {
			reply.Objects = append(reply.Objects, c.row(schema.Object{Kind: c.view, Name: o.Name, Values: schema.Values{
				"RESETINT": decimal(int(s.Interval.Seconds())), "HIQDEPTH": decimal(s.HighDepth), "MSGSIN": decimal(s.Put), "MSGSOUT": decimal(s.Removed),
			}}))
		}
	}
	switch {
	case reply.Objects == nil:
		return c.notFound(c.target)
	case c.rehearsal != nil:
		return c.done(c.view.Displayed, "", "reset the statistics of "+prose.Count(len(reply.Objects), "queue"))
	}
	c.outcome = reply
	return nil
}

func (c *call) displayCommandServer() error {
	if err := c.require(auth.RightDisplay, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	c.outcome = sdk.Reply{OK: true, ID: messageID(8027), Message: "GraftMQ command server is running."}
	return nil
}

func (c *call) queueRows(q status.Queue) (rows []schema.Values) {
	if c.view == schema.QueueStatuses {
		v := schema.Values{"CURDEPTH": decimal(q.Depth), "EXPIRED": decimal(q.Expired), "IPPROCS": decimal(inputConsumers(q))}
		v["CURFSIZE"] = decimal((q.StoredBytes + q.VolatileBytes + 1<<20 - 1) >> 20)
		v["UNCOM"] = either(q.Unsettled == 0, "NO", decimal(q.Unsettled))
		v["BLKMSGID"], v["BLKCOUNT"], v["BLKGROUP"], v["GROUPS"] = tracing.Printable(q.Blocker.MessageID), decimal(q.Blocker.Backouts), tracing.ShortName(q.Blocker.Group), decimal(q.Groups)
		// Finding it may read the store.
		if c.shows(schema.QueueStatuses.Find("MSGAGE")) {
			v["MSGAGE"] = c.messageAge(q.Name)
		}
		v.SetTime("LPUTDATE", "LPUTTIME", q.LastPut)
		v.SetTime("LGETDATE", "LGETTIME", q.LastGet)
		return []schema.Values{v}
	}
	for _, consumer := range q.Consumers {
		for connection := range c.broker.Connections(consumer.Connection) {
			if c.options["OPENTYPE"] != "OUTPUT" {
				rows = append(rows, handleValues(connection, consumer))
			}
		}
	}
	return rows
}

func connectionValues(s status.Connection) schema.Values {
	v := schema.Values{
		"CONN": s.ID, "APPLTAG": s.Application, "CHANNEL": s.Protocol, "CONNAME": s.RemoteAddress, "USERID": s.User, "CLIENTID": s.ClientID,
		"MSGSSENT": decimal(s.Sent), "MSGSRCVD": decimal(s.Received), "UNCOM": decimal(s.Unsettled),
	}
	v.SetTime("STARTDA", "STARTTI", s.Connected)
	return v
}

func handleValues(connection status.Connection, s status.Consumer) schema.Values {
	v := connectionValues(connection)
	maps.Copy(v, schema.Values{
		"ASTATE": either(s.Suspended, "SUSPENDED", "ACTIVE"), "BROWSE": yesOrNo(s.Browse), "CREDIT": strconv.Itoa(s.Credit),
		"INPUT":   either(s.Browse || s.Queue == "", "NO", either(s.Exclusive, "EXCL", "SHARED")),
		"OBJNAME": s.Queue, "OBJTYPE": either(s.SubscriptionID == "", "QUEUE", "TOPIC"),
		"SUBID": s.SubscriptionID, "SUBNAME": s.Subscription, "TOPICSTR": s.Topic,
	})
	return v
}

func (c *call) displayConnections() error {
	if err := c.require(auth.RightDisplay, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	stem, _ := c.stem()
	return c.show(func(yield func(schema.Object) bool) {
		for s := range only(c.broker.Connections(stem), func(s status.Connection) bool { return c.named(s.ID) }) {
			if c.options["TYPE"] != "HANDLE" && !yield(schema.Object{Kind: schema.Connections, Name: s.ID, Values: connectionValues(s)}) {
				return
			}
			for _, consumer := range s.Consumers {
				if c.view == schema.ConnectionHandles && c.maySeeConsumer(consumer) && !yield(schema.Object{Kind: c.view, Name: s.ID, Values: handleValues(s, consumer)}) {
					return
				}
			}
		}
	})
}

func (c *call) maySeeConsumer(s status.Consumer) bool {
	if s.SubscriptionID == "" {
		return c.maySee(schema.Object{Kind: schema.Queues, Name: s.Queue})
	}
	return c.maySee(schema.Object{Kind: schema.Subscriptions, Name: s.Subscription, Values: schema.Values{"TOPICSTR": s.Topic}})
}

func (c *call) stopConnection() error {
	err := c.require(rights.Control, schema.Object{Kind: schema.Brokers})
	switch {
	case err != nil:
	case c.rehearsal != nil:
		_, err = c.askOriginal(schema.Connections, "DISPLAY "+c.target.String())
	default:
		err = c.broker.StopConnection(c.ctx, c.target.Name)
	}
	if err != nil {
		return err
	}
	return c.done(8457, "connection stopped", "stop "+c.target.String())
}

func (c *call) displaySubscriptionStatus() error {
	stem, _ := c.stem()
	return c.show(func(yield func(schema.Object) bool) {
		for s := range c.broker.Subscriptions(stem) {
			if !c.named(s.Name) {
				return
			}
			if v, visible := c.subscriptionValues(s); visible && !yield(schema.Object{Kind: c.view, Name: s.Name, Values: v}) {
				return
			}
		}
	})
}

func (c *call) subscriptionValues(s status.Subscription) (v schema.Values, visible bool) {
	managed, _ := c.broker.Queue(s.ManagedQueue)
	v = schema.Values{
		"SUB": s.Name, "SUBID": s.ID, "TOPICSTR": s.FullTopic, stemKey: strings.Join(s.Stem, "/"), "SUBUSER": s.User,
		"DURABLE": yesOrNo(s.Durable), "SUBTYPE": subscriptionType(s), "PAUSED": yesOrNo(s.Paused),
		"ACTCONN":  cmp.Or(strings.Join(s.Connections, ","), "0000000000000000"),
		"CURDEPTH": decimal(managed.Depth), "NUMMSGS": decimal(s.Delivered),
		"FILTERED": decimal(s.Filtered), "SKIPPED": decimal(s.Skipped), "DEADLETTERED": decimal(s.DeadLettered),
	}
	if s.Replay != nil {
		v["SINCE"] = s.Replay.Since.UTC().Format(time.RFC3339)
	}
	v.SetTime("LMSGDATE", "LMSGTIME", s.LastMessage)
	v.SetTime("RESMDATE", "RESMTIME", s.LastResumed)
	o := schema.Object{Kind: schema.Subscriptions, Name: s.Name, Values: v}
	return v, c.isWantedSubscription(o) && c.maySee(o)
}
