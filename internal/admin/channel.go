package admin

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// joinsBrokers reports whether o is a channel of a type that is acted on.
func joinsBrokers(o schema.Object) bool {
	return o.Kind == schema.Channels && slices.Contains([]network.Type{network.Sender, network.Receiver, network.ClusterSender, network.ClusterReceiver}, network.Type(o.Type()))
}

// SetNetwork gives the channels that are defined, now and from now on, to a node. Call it before any command.
func (a *Admin) SetNetwork(node *network.Node) {
	if a.network != nil {
		a.network.Close() // Its started channels wait for it to start.
	}
	a.network = node
	node.SetGate(a.access.Gate)
	a.defineChannels()
}

// announce passes on a change to an object of some kind, which is nil for a command that names none.
func (a *Admin) announce(ctx context.Context, changed *schema.Kind) {
	switch changed {
	case schema.Namelists: // One may be a channel's clusters.
		a.defineChannels()
	case schema.Channels, schema.Brokers:
		a.defineChannels()
		a.defineChannelRules(ctx)
	case schema.ChannelRules, schema.AuthInfos:
		a.defineChannelRules(ctx)
	case schema.UserLimits, schema.GroupLimits:
		a.defineLimits()
	}
	a.network.NoteChange()
}

func (a *Admin) defineChannels() {
	var definitions []network.Definition
	qmgr, _ := a.catalog(schema.Brokers).get(schema.Object{})
	for o := range a.catalog(schema.Channels).list("") {
		// MQ's default channels are templates. A peer could otherwise come in by SYSTEM.DEF.RECEIVER on any broker.
		if _, system := o.Pristine(); joinsBrokers(o) && !system {
			definitions = append(definitions, a.channelDefinition(o, qmgr))
		}
	}
	a.network.Define(definitions)
}

func (a *Admin) channelDefinition(o, qmgr schema.Object) network.Definition {
	number := func(name string) int {
		n, _ := strconv.Atoi(o.Get(name)) // The table has checked it.
		return n
	}
	d := network.Definition{
		Name: o.Name, Type: network.Type(o.Type()), ConnName: o.Get("CONNAME"), Queue: o.Get("XMITQ"),
		User: o.Get("MCAUSER"), PeerSubject: o.Get("SSLPEER"), Protection: protectionOf(o, qmgr), NoDeadLetters: o.Get("USEDLQ") == "NO",
		LongestWait: time.Duration(max(number("SHORTTMR"), 1)) * time.Second,
		Priority:    number("CLWLPRTY"), Rank: number("CLWLRANK"), Weight: number("CLWLWGHT"),
	}
	if cluster := o.Get("CLUSTER"); cluster != "" {
		d.Clusters = []string{cluster}
	} else if list, exists := a.catalog(schema.Namelists).get(schema.Object{Kind: schema.Namelists, Name: o.Get("CLUSNL")}); exists {
		d.Clusters = schema.SplitList(list.Get("NAMES"))
	}
	return d
}

// warnAboutChannel names what will keep a channel from running.
func (c *call) warnAboutChannel(o schema.Object) {
	if _, system := o.Pristine(); system {
		return
	}
	if _, err := network.ParseConnName(o.Get("CONNAME")); err != nil && o.Get("CONNAME") != "" {
		c.warn("%s", failure(err).Message)
	} else if err != nil && o.Type() != string(network.Receiver) {
		c.warn("%s has no CONNAME, and cannot connect without one", o)
	}
	if o.Type() == string(network.Sender) && o.Get("XMITQ") == "" {
		c.warn("%s has no XMITQ, and cannot send without one", o)
	}
}

func channelCommands() []*command {
	control := func(verb, about string, run func(*call) error, options ...schema.Attribute) *command {
		return &command{verb: verb, noun: "CHANNEL", about: about, kind: schema.Channels, run: run, options: append(options, schema.ZOS("CHLDISP")...)}
	}
	status := displayOf("CHSTATUS", schema.Channels, (*call).displayChannelStatus,
		schema.Choice("CHLTYPE", "ALL "+schema.ClassicChannels+" AMQP MQTT", "Only channels of that type."),
		schema.Text("XMITQ", schema.MaxName, "Only channels that send from that queue."),
		schema.Text("CONNAME", 264, "Only channels with that address."),
		schema.Word("CURRENT", "Accepted; there is one sort of status."), schema.Word("SAVED", "The same as CURRENT."), schema.Word("MONITOR", "The same as ALL."))
	status.about, status.views = "Shows the channels that have been started, used or stopped.", map[string]*schema.Kind{"": schema.ChannelStatuses}
	return []*command{
		status,
		control("START", "Starts a sending channel, which then stays started, or lets a receiving one accept connections again.", (*call).startChannel, ignoreState),
		control("STOP", "Stops a channel, once its batches in flight are answered, until it is started again.", (*call).stopChannel, ignoreState,
			schema.Choice("STATUS", "STOPPED INACTIVE", "INACTIVE lets a receiver, or a channel that starts on demand, be used again without START."),
			schema.Choice("MODE", "QUIESCE FORCE TERMINATE", "Accepted; stopping loses nothing, and takes at most two seconds."),
			schema.Text("QMNAME", schema.MaxName, "Refused for a channel between brokers, which stops for all its peers."),
			schema.Text("CONNAME", 264, "The same as QMNAME."),
			schema.Text("CHLTYPE", 8, "Accepted, for MQTT channels."), schema.Text("CLIENTID", 256, "Accepted, for MQTT channels.")),
		control("RESET", "Lets a channel go on although one end was restored from a backup or recreated.", (*call).resetChannel,
			schema.Number("SEQNUM", 1, 1, schema.MaxInt, "Accepted; the ends go on from the receiver's number.")),
		control("PING", "Connects as a sending channel would, and sends no message.", (*call).pingChannel,
			schema.Number("DATALEN", 16, 16, 32_768, "Accepted; a ping carries no data.")),
	}
}

// controlChannel checks the caller's right, and acts if the channel joins brokers.
func (c *call) controlChannel(id int, outcome string, act func(name string) error) error {
	// One that was made on demand has no definition.
	o, err := c.find(c.target, rights.Control)
	switch {
	case c.network.Knows(c.target.Name) && (err == nil || sdk.ReasonOf(err) == sdk.ReasonUnknownObject):
		err = act(c.target.Name)
	case err == nil && admitsClients(o):
		c.warn("%s is not acted on: a listener's channel always runs; keep its clients out with SET CHLAUTH", c.command)
	case err == nil:
		c.warn("%s is not acted on: %s", c.command, either(joinsBrokers(o), "a SYSTEM channel is only a template", schema.Channels.Inert))
	}
	if err != nil {
		return err
	}
	return c.done(id, "channel "+outcome, map[string]string{"START": "start ", "STOP": "stop ", "RESET": "reset "}[c.command.verb]+c.target.String())
}

func (c *call) startChannel() error {
	return c.controlChannel(8018, "started", func(name string) error { return c.network.StartChannel(c.ctx, name) })
}

func (c *call) stopChannel() error {
	return c.controlChannel(8019, "stopped", func(name string) error {
		switch {
		case c.options["QMNAME"] != "" || c.options["CONNAME"] != "":
			return sdk.Errorf(sdk.ReasonAttributeError, "a channel stops for all its peers; leave out QMNAME and CONNAME, or end one connection with STOP CONN")
		case c.options["STATUS"] == "INACTIVE":
			return c.network.Deactivate(c.ctx, name)
		}
		return c.network.StopChannel(c.ctx, name)
	})
}

func (c *call) resetChannel() error {
	return c.controlChannel(8023, "reset", func(name string) error { return c.network.ResetChannel(c.ctx, name) })
}

func (c *call) pingChannel() error {
	o, err := c.find(c.target, rights.Control)
	switch known := c.network.Knows(c.target.Name); {
	case err != nil && (!known || sdk.ReasonOf(err) != sdk.ReasonUnknownObject):
		return err
	case !known:
		return sdk.Errorf(sdk.ReasonChannelConfig, "%s makes no connection; only an SDR or CLUSSDR channel that you have defined does", o)
	case c.rehearsal != nil:
		return c.done(8020, "", "ping "+c.target.String())
	}
	peer, took, err := c.network.PingChannel(c.ctx, c.target.Name)
	if err != nil {
		c.outcome = failure(err)
		c.outcome.ID = either(c.outcome.Reason == sdk.ReasonBrokerUnavailable, "AMQ9202E", "AMQ9558E")
		return nil
	}
	return c.done(8020, "channel ping complete: "+peer+" answered in "+took.Round(10*time.Microsecond).String(), "")
}

func (c *call) displayChannelStatus() error {
	if c.set("MONITOR") {
		c.options["ALL"] = "ALL"
	}
	stem, _ := c.stem()
	err := c.show(func(yield func(schema.Object) bool) {
		for _, s := range c.network.Statuses() {
			o := schema.Object{Kind: schema.ChannelStatuses, Name: s.Channel, Values: channelValues(s)}
			wanted := strings.HasPrefix(s.Channel, stem) && c.named(s.Channel)
			for _, key := range []string{"CHLTYPE", "XMITQ", "CONNAME"} {
				if value, given := c.options[key]; given && value != "ALL" {
					wanted = wanted && schema.Like(o.Kind.Find(key), value).Matches(o)
				}
			}
			if wanted && c.maySee(schema.Object{Kind: schema.Channels, Name: s.Channel}) && !yield(o) {
				return
			}
		}
	})
	if sdk.ReasonOf(err) == sdk.ReasonUnknownObject {
		c.outcome = sdk.Reply{ID: "AMQ8420I", Reason: sdk.ReasonUnknownObject, Message: "channel status not found: no such channel has been started or used"}
		return nil
	}
	return err
}

func channelValues(s network.Status) schema.Values {
	v := schema.Values{
		"CHLTYPE": string(s.Type), "STATUS": string(s.State), "RQMNAME": s.Peer, "CONNAME": network.ConnNameOf(s.Address), "SSLPEER": s.Subject,
		"XMITQ": s.Queue, "XQMSGSA": decimal(s.Backlog), "INDOUBT": yesOrNo(s.InDoubt), "LSTSEQNO": decimal(s.Sequence),
		"MSGS": decimal(s.Messages), "BATCHES": decimal(s.Batches), "FAILURES": decimal(s.Failures),
		either(s.Type.Sends(), "BYTSSENT", "BYTSRCVD"): decimal(s.Bytes),
	}
	if s.LastError != nil {
		v["LASTERR"] = s.LastError.Error()
	}
	v.SetTime("CHSTADA", "CHSTATI", s.Connected)
	v.SetTime("LSTMSGDA", "LSTMSGTI", s.LastMessage)
	v.SetTime("LSTERRDA", "LSTERRTI", s.LastErrorAt)
	return v
}
