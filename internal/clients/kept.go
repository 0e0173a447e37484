package clients

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Kept is how administrators see and change the clients that are kept. Its exported methods take the lock.
type Kept[T any] struct {
	Registry *Registry[T]
	// Change takes the lock, applies a change, and waits until it is on disk.
	Change func(context.Context, func(monitor.Yield) error) error
	// Links returns the id of a client's connection, which is empty while it is away, and counts its subscriptions.
	Links func(*Client[T]) (connection string, subscriptions int)
}

// CheckName refuses what [format.ParseClientID] cannot read. It needs no lock.
func CheckName(name string) error {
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
	// State holds the records under [SubscriptionState]. InFlight counts the others.
	State    map[string][]byte
	InFlight int
}

// KeptSession returns the kept session of that name.
func (k Kept[T]) KeptSession(name string) (KeptSessionStatus, bool) {
	k.Registry.monitor.Lock()
	defer k.Registry.monitor.Unlock()
	c, err := k.Registry.Kept(name)
	if err != nil {
		return KeptSessionStatus{}, false
	}
	state, inFlight := c.Subscriptions()
	connection, subscriptions := k.Links(c)
	return KeptSessionStatus{
		KeptSessionDefinition: KeptSessionDefinition{name, c.User, c.KeepFor},
		Connected:             connection != "", HasWill: c.Will != nil, Subscriptions: subscriptions, State: state, InFlight: inFlight,
	}, true
}

// KeptSessions lists the kept sessions whose names start with prefix.
func (k Kept[T]) KeptSessions(prefix string) iter.Seq[KeptSessionStatus] {
	return func(yield func(KeptSessionStatus) bool) {
		ids := k.Registry.KeptIDs(k.Registry.monitor.Lock().Step)
		k.Registry.monitor.Unlock()
		var names []string
		for _, id := range ids {
			if name := id.String(); strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		for _, name := range names {
			if status, exists := k.KeptSession(name); exists && !yield(status) {
				return
			}
		}
	}
}

// Kept returns the kept client of that name.
func (r *Registry[T]) Kept(name string) (*Client[T], error) {
	if c := r.Get(format.ParseClientID(name)); c != nil && c.Kept() {
		return c, nil
	}
	return nil, sdk.Errorf(sdk.ReasonUnknownObject, "there is no kept session %.200q; DISPLAY SESSION(*) lists them", name)
}

// checkAway takes nil for a client that does not exist.
func (k Kept[T]) checkAway(c *Client[T]) error {
	if c == nil {
		return nil
	}
	if c.Discarding() != nil {
		return sdk.Errorf(sdk.ReasonInUse, "session %.200q is still being deleted; try again", c.ID)
	}
	connection, _ := k.Links(c)
	if connection == "" {
		return nil
	}
	return sdk.Errorf(sdk.ReasonInUse, "session %.200q is in use by connection %[2]s; close that, or end it with STOP CONN(%[2]s)", c.ID, connection)
}

// DefineKeptSession makes a kept session as if its client had just left, or changes the one of that name. One that
// is connected can only be left as it is.
func (k Kept[T]) DefineKeptSession(ctx context.Context, def KeptSessionDefinition) error {
	if err := CheckName(def.Name); err != nil {
		return err
	}
	return k.Change(ctx, func(monitor.Yield) error {
		id := format.ParseClientID(def.Name)
		c := k.Registry.Get(id)
		if c != nil && c.Kept() && c.User == def.User && c.KeepFor == def.KeepFor {
			return nil
		}
		err := cmp.Or(k.checkAway(c), k.Registry.journal.CheckRoom())
		if err == nil {
			k.Registry.Define(id, def.User, def.KeepFor)
		}
		return err
	})
}

// SetKeptSessionState sets one of a kept session's records under [SubscriptionState], or deletes it if value is empty.
func (k Kept[T]) SetKeptSessionState(ctx context.Context, name, key string, value []byte) error {
	if !strings.HasPrefix(key, SubscriptionState) {
		return sdk.Errorf(sdk.ReasonAttributeError, "only the records of subscriptions can be set, and their keys start with %s", SubscriptionState)
	}
	return k.Change(ctx, func(monitor.Yield) error {
		c, err := k.Registry.Kept(name)
		if err != nil {
			return err
		}
		if state, _ := c.Subscriptions(); slices.Equal(state[key], value) {
			return nil
		}
		changes := map[string][]byte{key: value}
		if err := cmp.Or(k.checkAway(c), c.CheckState(changes), k.Registry.journal.CheckRoom()); err != nil {
			return err
		}
		k.Registry.ChangeState(c, changes)
		return nil
	})
}

// DeleteKeptSession ends a session whose client is away, as its expiry would.
func (k Kept[T]) DeleteKeptSession(ctx context.Context, name string) error {
	return k.Change(ctx, func(y monitor.Yield) error {
		c, err := k.Registry.Kept(name)
		if err = cmp.Or(err, k.checkAway(c)); err == nil {
			err = y.Finish(ctx, k.Registry.Discard(c))
		}
		return err
	})
}
