package admin

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/clients"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

func sessionCommands() []*command {
	view := displayOf("SESSION", schema.Sessions, (*call).displaySessions,
		schema.Choice("TYPE", "SESSION RECORD", "RECORD lists what the protocol has saved of each subscription.")).withView("RECORD", schema.SessionRecords)
	view.about = "Shows kept sessions, such as `'mqtt:sensor-1'`. MQ has no SESSION commands."
	return append(lifeCycle(schema.Sessions, ""), view, &command{
		verb: "SET", noun: "SESSION", about: "Sets what the protocol has saved of a subscription, as a dump does.", kind: schema.Sessions, run: (*call).setSessionRecord,
		options: []schema.Attribute{
			schema.Text("RECORD", 2*schema.MaxLongText, "Its key.").Is(schema.Required),
			schema.Text("VALUE", 8*schema.MaxLongText, "Its value; blank deletes it.").Is(schema.Required),
		},
	})
}

type sessionCatalog struct{ broker *broker.Broker }

func sessionObject(s clients.KeptSessionStatus) schema.Object {
	def := s.KeptSessionDefinition
	if def.KeepFor > math.MaxInt32*time.Second {
		def.KeepFor = 0 // More than 68 years is UNLIMITED.
	}
	return schema.Load(schema.Sessions, s.Name, def, format.Metadata{}).With(schema.Values{
		"CONNECTED": yesOrNo(s.Connected), "WILL": yesOrNo(s.HasWill), "SUBCOUNT": strconv.Itoa(s.Subscriptions), "INFLIGHT": strconv.Itoa(s.InFlight),
	})
}

func (c sessionCatalog) get(wanted schema.Object) (schema.Object, bool) {
	s, exists := c.broker.KeptSession(wanted.Name)
	return sessionObject(s), exists
}

func (c sessionCatalog) list(prefix string) iter.Seq[schema.Object] {
	return mapped(c.broker.KeptSessions(prefix), sessionObject)
}

func (c sessionCatalog) put(ctx context.Context, o schema.Object, _ bool) error {
	def := clients.KeptSessionDefinition{Name: o.Name}
	schema.Store(o, &def)
	def.KeepFor = cmp.Or(def.KeepFor, sdk.Forever)
	return c.broker.DefineKeptSession(ctx, def)
}

func (c sessionCatalog) remove(ctx context.Context, o schema.Object, _ bool) error {
	return c.broker.DeleteKeptSession(ctx, o.Name)
}

// requireOnSessions stands in for authority records. A session tells who connects, and may name any topic. Whoever
// changes one decides what another user's client subscribes to.
func (c *call) requireOnSessions(right rights.Right) error {
	if right != auth.RightDisplay {
		return c.authority.RequireAdmin(c.who, "change kept sessions")
	}
	return cmp.Or(c.broker.Authorize(c.who, right, c.guardOf(schema.Object{Kind: schema.Brokers})), c.broker.AuthorizeTopic(c.who, right, ""))
}

func (c *call) displaySessions() error {
	if err := c.require(auth.RightDisplay, c.target); err != nil {
		return err
	}
	if c.view == schema.Sessions {
		return c.show(c.matching(schema.Sessions))
	}
	stem, _ := c.stem()
	return c.show(func(yield func(schema.Object) bool) {
		for s := range only(c.broker.KeptSessions(stem), func(s clients.KeptSessionStatus) bool { return c.named(s.Name) }) {
			for _, key := range slices.Sorted(maps.Keys(s.State)) {
				if !yield(schema.Object{Kind: c.view, Name: s.Name, Values: schema.Values{"RECORD": key, "VALUE": string(s.State[key])}}) {
					return
				}
			}
		}
	})
}

func (c *call) setSessionRecord() error {
	o, err := c.find(c.target, auth.RightChange)
	if err != nil {
		return err
	}
	if err := c.broker.SetKeptSessionState(c.ctx, o.Name, c.options["RECORD"], []byte(c.options["VALUE"])); err != nil {
		return err
	}
	return c.done(schema.Sessions.Changed, "session changed", "set the record "+c.options["RECORD"]+" of "+o.String())
}
