package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/clients"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

func checkClientName(name string) error {
	id := format.ParseClientID(name).ID
	if id == "" {
		return sdk.Errorf(sdk.ReasonNameError, "%.200q is not a protocol, a colon and a client id, such as 'mqtt:sensor-1'", name)
	}
	return validate.Label(sdk.ReasonNameError, "the client id", id)
}

// A KeptSessionDefinition holds the attributes of a session that outlasts its connection.
type KeptSessionDefinition struct {
	// Name is the protocol, a colon and the client id.
	Name    string
	User    string
	KeepFor time.Duration
}

// A KeptSessionStatus is a kept session's definition and state.
type KeptSessionStatus struct {
	KeptSessionDefinition
	Connected, HasWill bool
	Subscriptions      int
	// State holds the records under [clients.SubscriptionState]. InFlight counts the others.
	State    map[string][]byte
	InFlight int
}

// KeptSession returns the kept session of that name.
func (b *Broker) KeptSession(name string) (KeptSessionStatus, bool) {
	b.monitor.Lock()
	defer b.monitor.Unlock()
	c, err := b.keptClient(name)
	if err != nil {
		return KeptSessionStatus{}, false
	}
	state, inFlight := c.Subscriptions()
	return KeptSessionStatus{
		KeptSessionDefinition: KeptSessionDefinition{name, c.User, c.KeepFor},
		Connected:             c.Links.session != nil, HasWill: c.Will != nil, Subscriptions: len(c.Links.subscriptions), State: state, InFlight: inFlight,
	}, true
}

// KeptSessions lists the kept sessions whose names start with prefix.
func (b *Broker) KeptSessions(prefix string) iter.Seq[KeptSessionStatus] {
	return func(yield func(KeptSessionStatus) bool) {
		ids := b.clients.KeptIDs(b.monitor.Lock().Step)
		b.monitor.Unlock()
		var names []string
		for _, id := range ids {
			if name := id.String(); strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		for _, name := range names {
			if status, exists := b.KeptSession(name); exists && !yield(status) {
				return
			}
		}
	}
}

func (b *Broker) keptClient(name string) (*client, error) {
	if c := b.clients.Get(format.ParseClientID(name)); c != nil && c.Kept() {
		return c, nil
	}
	return nil, sdk.Errorf(sdk.ReasonUnknownObject, "there is no kept session %.200q; DISPLAY SESSION(*) lists them", name)
}

// checkAway takes nil for a client that does not exist.
func checkAway(c *client) error {
	if c != nil && c.Discarding() != nil {
		return sdk.Errorf(sdk.ReasonInUse, "session %.200q is still being deleted; try again", c.ID)
	}
	if c == nil || c.Links.session == nil {
		return nil
	}
	return sdk.Errorf(sdk.ReasonInUse, "session %.200q is in use by connection %[2]s; close that, or end it with STOP CONN(%[2]s)", c.ID, c.Links.session.info.ID)
}

// DefineKeptSession makes a kept session as if its client had just left, or changes the one of that name. One that
// is connected can only be left as it is.
func (b *Broker) DefineKeptSession(ctx context.Context, def KeptSessionDefinition) error {
	if err := checkClientName(def.Name); err != nil {
		return err
	}
	return b.change(ctx, func() error {
		id := format.ParseClientID(def.Name)
		c := b.clients.Get(id)
		if c != nil && c.Kept() && c.User == def.User && c.KeepFor == def.KeepFor {
			return nil
		}
		err := cmp.Or(checkAway(c), b.journal.CheckRoom())
		if err == nil {
			b.clients.Define(id, def.User, def.KeepFor)
		}
		return err
	})
}

// SetKeptSessionState sets one of a kept session's records under [clients.SubscriptionState], or deletes it if value is empty.
func (b *Broker) SetKeptSessionState(ctx context.Context, name, key string, value []byte) error {
	if !strings.HasPrefix(key, clients.SubscriptionState) {
		return sdk.Errorf(sdk.ReasonAttributeError, "only the records of subscriptions can be set, and their keys start with %s", clients.SubscriptionState)
	}
	return b.change(ctx, func() error {
		c, err := b.keptClient(name)
		if err != nil {
			return err
		}
		if state, _ := c.Subscriptions(); slices.Equal(state[key], value) {
			return nil
		}
		changes := map[string][]byte{key: value}
		if err := cmp.Or(checkAway(c), c.CheckState(changes), b.journal.CheckRoom()); err != nil {
			return err
		}
		b.clients.ChangeState(c, changes)
		return nil
	})
}

// DeleteKeptSession ends a session whose client is away, as its expiry would.
func (b *Broker) DeleteKeptSession(ctx context.Context, name string) error {
	return b.changeYielding(ctx, func(y monitor.Yield) error {
		c, err := b.keptClient(name)
		if err = cmp.Or(err, checkAway(c)); err == nil {
			err = y.Finish(ctx, b.clients.Discard(c))
		}
		return err
	})
}
