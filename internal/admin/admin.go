// Package admin runs MQSC commands on a broker. It checks each against the table of commands and the attributes that
// package schema declares, and then against the caller's rights.
package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/pubsub"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// An Admin runs commands on one broker. It is safe for concurrent use.
type Admin struct {
	broker    *broker.Broker
	authority *auth.Authority
	network   *network.Node
	clusters  *cluster.Service
	access    Access
	// router is nil in a dry run.
	router *pubsub.Router
	// changing is held from reading an object to storing it, so that no change undoes another.
	changing sync.Mutex
	// rehearsal is set if the broker is a copy for a dry run.
	rehearsal *rehearsal
}

// New returns the administration of a broker, having given a new one MQ's system objects.
func New(ctx context.Context, broker *broker.Broker, authority *auth.Authority) (*Admin, error) {
	a := &Admin{broker: broker, authority: authority}
	if err := a.createSystemObjects(ctx); err != nil {
		return nil, fmt.Errorf("creating the SYSTEM objects: %w", err)
	}
	a.SetAccess(ctx, a.standaloneAccess())
	// This one never starts, which is right for a dry run.
	a.SetNetwork(network.New(broker, network.Options{}))
	a.SetClusters(cluster.New(a.network, cluster.Options{}))
	return a, nil
}

// Run runs one command with who's rights, as [sdk.Session.Command] does: a command that fails is a reply, and an
// error means that reply failed, ctx ended or the broker stopped.
func (a *Admin) Run(ctx context.Context, who rights.Principal, text string, reply func(sdk.Reply) error) error {
	r, err := understand(text)
	if err != nil {
		return reply(mqsc.SyntaxReply(err))
	}
	c := &call{Admin: a, request: r, ctx: ctx, who: who, reply: reply}
	if err := c.conclude(text, c.run(text)); err != nil {
		return err
	}
	return reply(c.outcome)
}

// conclude makes the outcome of a command that ended with err. It returns an error that leaves the command unanswered.
func (c *call) conclude(text string, err error) error {
	switch reason := sdk.ReasonOf(err); {
	case err == nil:
	case c.interrupted, reason == sdk.ReasonBrokerStopping, reason == sdk.ReasonConnectionBroken:
		return err
	case reason == sdk.ReasonNotAuthorized:
		c.authority.Refused(c.who.User, fmt.Errorf("%w, in: %s", err, schema.Redact(text)))
		fallthrough
	default:
		c.outcome = failure(err)
	}
	c.outcome.Warnings = c.warnings
	return nil
}

// Check checks a command against the tables, which takes no broker. Its error is a [*mqsc.SyntaxError].
func Check(text string) error {
	_, err := understand(text)
	return err
}

// Verify is an [mqsc.Executor] that only checks a command against the tables.
func Verify(_ context.Context, text string, reply func(sdk.Reply) error) error {
	if err := Check(text); err != nil {
		return reply(mqsc.SyntaxReply(err))
	}
	return reply(sdk.Reply{OK: true})
}

// A call is one run of a request.
type call struct {
	*Admin
	*request
	ctx context.Context
	who rights.Principal

	// reply takes all but the last part of a long DISPLAY. The last reply is the outcome, which is sent once no
	// lock is held, so that a slow client holds up nobody else.
	reply       func(sdk.Reply) error
	interrupted bool
	outcome     sdk.Reply
	warnings    []string
	// clustered is set by a change that concerns the broker's clusters.
	clustered bool
	// together is set if the change shares its sync with others. It is not announced before that.
	together bool
}

func (c *call) run(text string) error {
	if verb := c.command.verb; verb == "DISPLAY" || verb == "PING" || c.command.idle {
		return c.command.run(c)
	}
	// A change that has begun is seen through, so that a client cannot keep it out of the audit log by leaving.
	c.ctx = context.WithoutCancel(c.ctx)
	c.changing.Lock()
	defer c.changing.Unlock()
	audited := c.authority.Audited
	if c.command.actsOutsideStore() {
		audited = c.authority.AuditedAhead
	}
	err := audited(c.ctx, c.who, schema.Redact(text), func(ctx context.Context) error {
		c.ctx = ctx
		return c.command.run(c)
	})
	if err == nil && !c.together {
		c.announce(c.ctx, c.command.kind)
		if c.clustered {
			c.tellClusters()
		}
	}
	return err
}

// actsOutsideStore reports whether a command takes effect in a cluster's repository, in other brokers or in the background.
func (c *command) actsOutsideStore() bool {
	return (c.verb == "RESET" || c.verb == "REFRESH") && (c.noun == "CLUSTER" || c.noun == "QMGR")
}

// done reports a change. A dry run says what it would do instead.
func (c *call) done(id int, what, would string) error {
	c.outcome = sdk.Reply{OK: true, ID: messageID(id), Message: "GraftMQ " + what + "."}
	if c.rehearsal != nil {
		c.outcome.Message = "Would " + would + "."
	}
	return nil
}

func messageID(number int) string { return fmt.Sprintf("AMQ%dI", number) }

const notFoundID = "AMQ8147E"

// failureIDs are MQ's message ids for the reasons that have one.
var failureIDs = map[sdk.Reason]string{
	sdk.ReasonUnknownObject:        notFoundID,
	sdk.ReasonNoSubscription:       notFoundID,
	sdk.ReasonNotAuthorized:        "AMQ8135E",
	sdk.ReasonQueueNotEmpty:        "AMQ8143E",
	sdk.ReasonInUse:                "AMQ8148E",
	sdk.ReasonSubscriptionInUse:    "AMQ8469E",
	sdk.ReasonObjectExists:         "AMQ8150E",
	sdk.ReasonSubscriptionExists:   "AMQ8150E",
	sdk.ReasonWrongObjectType:      "AMQ8151E",
	sdk.ReasonAttributeError:       "AMQ8425E",
	sdk.ReasonTopicNotAlterable:    "AMQ8425E",
	sdk.ReasonSelectorNotAlterable: "AMQ8425E",
	sdk.ReasonLevelNotAlterable:    "AMQ8425E",
}

func failure(err error) sdk.Reply {
	// AMQ8101 is MQ's message for any other reason code.
	reply := sdk.Reply{ID: "AMQ8101E", Reason: sdk.ReasonOf(err), Message: err.Error()}
	if id, ok := failureIDs[reply.Reason]; ok {
		reply.ID = id
	}
	if reasoned, ok := errors.AsType[*sdk.Error](err); ok {
		reply.Message = reasoned.Detail
	}
	return reply
}
