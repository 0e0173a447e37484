package userlimit

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/graftmq/graftmq/sdk"
)

// Options configure a table. Any may be left out. The functions may run under the broker's lock, and must not wait.
type Options struct {
	Log      *slog.Logger
	GroupsOf func(user string) []string
	// Count is told of each connection or subscription that a limit refuses, and of the messages that one delays.
	Count func(r Resource, by Holder, n int)
}

// A Table has the limits in force, and what each user has taken. It is safe for concurrent use, also under the broker's lock.
type Table struct {
	options Options

	mu          sync.Mutex
	definitions map[Holder]Definition
	// pools are of the groups whose limits are shared.
	pools    map[Holder]*meter
	accounts map[string]*account
	// sweepAt is the number of accounts at which the idle ones are next dropped.
	sweepAt int
}

// A meter counts what one user has taken, or all the members of a group.
type meter struct {
	bounds [resources]bound
	used   Amounts
	// bucket is nil unless the rate is limited.
	bucket *rate.Limiter
}

func (m *meter) setBound(r Resource, b bound) {
	switch {
	case r != Rate:
	case b.limit == NoLimit:
		m.bucket = nil
	case m.bucket == nil || m.bounds[r] != b:
		m.bucket = rate.NewLimiter(rate.Limit(b.limit), b.limit)
	}
	m.bounds[r] = b
}

type account struct {
	user   string
	groups []string
	// meters are the user's own, and then its groups' pools.
	meters []*meter
	// clients counts its connections by their client id.
	clients map[string]int
	// pace is nil unless its rate is limited.
	pace atomic.Pointer[pace]

	refused       int
	sent, delayed atomic.Uint64
	complaints    [resources]rate.Sometimes
}

// New returns a table with no limits.
func New(options Options) *Table {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &Table{options: options, accounts: map[string]*account{}}
}

// Define replaces the limits. What a user has beyond a new limit stays.
func (t *Table) Define(definitions map[Holder]Definition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pools := map[Holder]*meter{}
	for h, d := range definitions {
		if !d.Shared {
			continue
		}
		pools[h] = cmp.Or(t.pools[h], &meter{})
		for r, limit := range d.Limits {
			if limit == Unset {
				limit = NoLimit
			}
			pools[h].setBound(Resource(r), bound{limit, h})
		}
	}
	t.definitions, t.pools = definitions, pools
	for _, a := range t.accounts {
		t.resolve(a)
	}
}

// Regroup follows a change of a user's groups. A new connection does the same.
func (t *Table) Regroup(user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.accounts[user]; a != nil {
		t.resolve(a)
	}
}

// resolve works out an account's limits, and moves its use to the pools of the groups that it is in now.
func (t *Table) resolve(a *account) {
	a.groups = nil
	if len(t.definitions) > 0 && t.options.GroupsOf != nil {
		a.groups = t.options.GroupsOf(a.user)
	}
	own := a.meters[0]
	used := own.used
	a.add(Connections, -used[Connections])
	a.add(Subscriptions, -used[Subscriptions])
	a.meters = a.meters[:1]
	for _, group := range a.groups {
		if pool := t.pools[Holder{group, true}]; pool != nil && !slices.Contains(a.meters, pool) {
			a.meters = append(a.meters, pool)
		}
	}
	a.add(Connections, used[Connections])
	a.add(Subscriptions, used[Subscriptions])
	for r := range resources {
		own.setBound(r, boundOf(r, a.user, a.groups, t.definitions))
	}
	a.setPace()
}

func (a *account) add(r Resource, n int) {
	for _, m := range a.meters {
		m.used[r] += n
	}
}

func (t *Table) accountOf(user string) *account {
	if a := t.accounts[user]; a != nil {
		return a
	}
	if len(t.accounts) >= t.sweepAt {
		maps.DeleteFunc(t.accounts, func(_ string, a *account) bool { return a.isIdle() })
		t.sweepAt = 2*len(t.accounts) + 1024
	}
	a := &account{user: user, meters: []*meter{{}}}
	for r := range a.complaints {
		a.complaints[r].Interval = time.Minute
	}
	t.accounts[user] = a
	t.resolve(a)
	return a
}

// isIdle is false until the user's bucket is full again, or reconnecting would be a way round its rate.
func (a *account) isIdle() bool {
	own := a.meters[0]
	return own.used == Amounts{} && (own.bucket == nil || own.bucket.Tokens() >= float64(own.bucket.Burst()))
}

// checkRoom refuses one more connection or subscription if any meter is at its limit.
func (t *Table) checkRoom(a *account, r Resource) error {
	for i, m := range a.meters {
		b := m.bounds[r]
		if m.used[r] < b.limit {
			continue
		}
		reason, things, whose := sdk.ReasonTooManyConnections, "connections", "its"
		if r == Subscriptions {
			reason, things = sdk.ReasonTooManyConsumers, "subscriptions"
		}
		if i > 0 {
			whose = "its group's"
		}
		a.refused++
		t.note(a, r, b, 1, "a user is refused more "+things)
		return sdk.Errorf(reason, "user %q is at %s limit of %s, %s(%d) in %s; end some, or raise the limit", a.user, whose, things, r, b.limit, b.from)
	}
	return nil
}

func (t *Table) note(a *account, r Resource, b bound, n int, message string) {
	if t.options.Count != nil {
		t.options.Count(r, b.from, n)
	}
	a.complaints[r].Do(func() {
		t.options.Log.Warn(message, "user", a.user, "attribute", r.String(), "limit", b.limit, "definition", b.from.String())
	})
}

// MaySubscribe refuses a user that has all the subscriptions that it may.
func (t *Table) MaySubscribe(user string) error {
	if user == "" {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkRoom(t.accountOf(user), Subscriptions)
}

// Subscribed counts the subscriptions that a user gains or loses.
func (t *Table) Subscribed(user string, change int) {
	if user == "" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.accountOf(user).add(Subscriptions, change)
}

// A Connection is one of a user's. A nil one has no limits.
type Connection struct {
	table   *Table
	account *account
	client  string
	closed  bool
}

// Connect counts a connection, or refuses it. One with the client id of another of the user's passes even at the limit:
// the old one may be dead, and the broker lets only one of them keep the id.
func (t *Table) Connect(user string, options sdk.ConnectOptions) (*Connection, error) {
	if user == "" {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &Connection{table: t, account: t.accountOf(user)}
	a := c.account
	if len(t.definitions) > 0 {
		t.resolve(a)
	}
	if options.ClientID != "" {
		c.client = options.Protocol + ":" + options.ClientID
	}
	if a.clients[c.client] == 0 {
		if err := t.checkRoom(a, Connections); err != nil {
			return nil, err
		}
	}
	a.add(Connections, 1)
	if c.client != "" {
		if a.clients == nil {
			a.clients = map[string]int{}
		}
		a.clients[c.client]++
	}
	return c, nil
}

// Close gives the connection back. It may be called again.
func (c *Connection) Close() {
	if c == nil {
		return
	}
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if a := c.account; !c.closed {
		c.closed = true
		a.add(Connections, -1)
		if a.clients[c.client] > 1 {
			a.clients[c.client]--
		} else {
			delete(a.clients, c.client)
		}
	}
}

// A Status is one user's limits and use.
type Status struct {
	User   string
	Groups []string
	// Limits are the lowest that apply, shared or not.
	Limits                     Amounts
	Connections, Subscriptions int
	// Refused counts connections and subscriptions. Sent and Delayed count the messages sent under a limit.
	Refused       int
	Sent, Delayed uint64
}

// Statuses lists, by name, the users that have a connection or a subscription, or have met a limit lately.
func (t *Table) Statuses() (all []Status) {
	t.mu.Lock()
	for _, a := range t.accounts {
		used := a.meters[0].used
		s := Status{a.user, a.groups, Amounts{NoLimit, NoLimit, NoLimit}, used[Connections], used[Subscriptions], a.refused, a.sent.Load(), a.delayed.Load()}
		for _, m := range a.meters {
			for r, b := range m.bounds {
				s.Limits[r] = min(s.Limits[r], b.limit)
			}
		}
		if used != (Amounts{}) || s.Refused > 0 || s.Sent > 0 {
			all = append(all, s)
		}
	}
	t.mu.Unlock()
	slices.SortFunc(all, func(a, b Status) int { return cmp.Compare(a.User, b.User) })
	return all
}
