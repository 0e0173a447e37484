package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/clients"
	"github.com/graftmq/graftmq/internal/dedup"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/history"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/measure"
	"github.com/graftmq/graftmq/internal/messageid"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/records"
	"github.com/graftmq/graftmq/internal/retained"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/spill"
	"github.com/graftmq/graftmq/internal/topics"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a broker. Store and Engines are required.
type Options struct {
	// Name must be the one that the store was first opened with. A tool that works on a stopped broker leaves it
	// empty, which accepts any store and does not name a new one.
	Name    string
	Store   sdk.Store
	Engines core.Engines
	// Authority decides what users may do. Without one, only unrestricted principals may do anything. Call
	// [Broker.Reauthorize] whenever its answers may have changed.
	Authority rights.Authority
	// Network makes what joins the broker to others. Without it, nothing leads to another broker.
	Network func(Internals) Network
	// ExtendedPrecedence is that of [core.EnginePicker].
	ExtendedPrecedence int
	// MemoryBytes bounds the messages held in memory. Zero means 512 MiB.
	MemoryBytes int
	// Spill, if set, takes the non-persistent messages that do not fit in memory.
	Spill *spill.Folder
	// DuplicateWindow is how long duplicate ids, and an idle publisher's sequence numbers, are remembered. Zero means an hour.
	DuplicateWindow time.Duration
	// MaxSessions bounds the open sessions. Zero means 100,000.
	MaxSessions int
	// MaxSubscriptions bounds the subscriptions of all kinds. Zero means no bound.
	MaxSubscriptions int
	Log              *slog.Logger
	// Tracer and Timer, if set, are told what the broker does and how long it takes.
	Tracer tracing.Tracer
	Timer  measure.Timer
	// Ready, if set, holds back reports and stream copies until it is closed, once clusters and the login policy are known.
	Ready <-chan struct{}
}

// A Broker is one queue manager. It is safe for concurrent use.
type Broker struct {
	// These parts give administration their own methods.
	clients.Kept[clientLinks]
	records.Admin
	topics.Catalog

	options Options
	started time.Time
	ids     messageid.Source
	engines core.EnginePicker

	// Senders read these without the lock. They change under it.
	definition atomic.Pointer[format.BrokerDefinition]
	generation atomic.Uint64 // rises whenever a destination may resolve differently

	monitor    *monitor.Monitor
	journal    *journal.Journal
	router     *core.Router
	topics     *topics.Objects
	queues     *queue.Set
	records    *records.Table
	retained   *retained.Store
	offers     *retained.Offers
	clients    *clients.Registry[clientLinks]
	duplicates *dedup.Table
	takenIDs   *dedup.IDs
	histories  *history.Set
	copier     *transfer.Copier
	network    Network

	admission Admission
	// replayed is used again for each copy from history.
	replayed Publication
	// selectorsHeldOff counts the senders that new selectors have kept overtaking. No selector is added meanwhile.
	selectorsHeldOff int
	counts           measure.Counts
	notices          notice.Board
	activity         *topics.Activity

	subscriptions   btree.Map[string, *Subscription]
	proxies         int
	sessions        btree.Map[string, *Session]
	temporaryTopics map[string]*Session // by topic string, with their owners
}

// Open acquires the store and recovers the broker in it, or creates one there.
func Open(ctx context.Context, options Options) (*Broker, error) {
	if err := validate.Name("broker", options.Name); err != nil && options.Name != "" {
		return nil, err
	}
	options.MemoryBytes = cmp.Or(options.MemoryBytes, 512<<20)
	options.DuplicateWindow = cmp.Or(options.DuplicateWindow, time.Hour)
	options.MaxSessions = cmp.Or(options.MaxSessions, 100_000)
	options.Timer = cmp.Or(options.Timer, measure.NoTimer)
	options.Authority = cmp.Or(options.Authority, rights.Authority(rights.Nobody{}))
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))

	b := &Broker{options: options, started: time.Now(), monitor: monitor.New(), counts: measure.NewCounts(), temporaryTopics: map[string]*Session{}}
	var err error
	b.journal, err = journal.Acquire(ctx, journal.Options{Monitor: b.monitor, Store: options.Store, Log: options.Log, Stop: b.stop, Timed: options.Timer.Committed})
	if err != nil {
		return nil, err
	}
	b.assemble()
	if err := b.changeYielding(ctx, func(y monitor.Yield) error { return b.start(ctx, y) }); err != nil {
		b.stop(err)
		b.monitor.Wait()
		return nil, err
	}
	return b, nil
}

// assemble makes the broker's parts, and shares its memory out among them.
func (b *Broker) assemble() {
	m, j, memory := b.monitor, b.journal, b.options.MemoryBytes
	b.ids.Seed()
	b.engines = core.EnginePicker{Engines: b.options.Engines, ExtendedPrecedence: b.options.ExtendedPrecedence}
	b.router = core.NewRouter(measure.Engines(b.options.Engines, b.options.Timer), j.NextNumber)
	b.queues = queue.NewSet(queue.Options{
		Monitor: m, Journal: j, Log: b.options.Log, VolatileBytes: memory / 2, CachedBytes: memory / 8, Spill: b.options.Spill,
		GroupBytes: memory / 32, Redefined: b.redefined, BackOut: b.backOut, Blocked: b.noteBlocked, Waited: b.options.Timer.Waited,
		Report: func(e queue.Entry, report format.Report) { b.copier.Report(e.Copy(), report, sdk.ReasonNone) },
	})
	b.copier = transfer.New(transfer.Options{
		Monitor: m, Journal: j, Queues: b.queues, Notices: &b.notices, Pending: b.servePending,
		Route: func(broker, name string) (queue.Route, error) { return b.network.RouteAgain(broker, name) },
	})
	b.histories = history.NewSet(history.Options{Monitor: m, Journal: j, Router: b.router, Queues: b.queues, Notices: &b.notices, Log: b.options.Log})
	b.retained = retained.New(retained.Options{Monitor: m, Journal: j, Router: b.router, Log: b.options.Log, CacheBytes: memory / 8})
	b.offers = retained.NewOffers(b.retained)
	b.activity = topics.NewActivity(m, b.router, memory/8, func() time.Duration { return b.definition.Load().TreeLife })
	b.topics = topics.NewObjects(topics.Options{Monitor: m, Journal: j, Router: b.router, Rescoped: func() { b.network.Rescoped() }, Changed: b.histories.ObjectChanged})
	b.duplicates, b.takenIDs = dedup.New(m, j, memory/32), dedup.NewIDs(m, j, b.options.Log, b.options.DuplicateWindow, memory/16)
	b.clients = clients.NewRegistry(clients.Options[clientLinks]{Monitor: m, Journal: j, Discarded: b.dropSubscriptionsOf, SendWill: b.sendWill})
	b.Kept = clients.Kept[clientLinks]{Registry: b.clients, Change: b.changeYielding, Links: linksOf}
	b.records = records.New(m, j)
	b.Admin, b.Catalog = records.Admin{Table: b.records, Change: b.change}, topics.Catalog{Objects: b.topics}
	b.network = standalone{b}
	if b.options.Network != nil {
		b.network = b.options.Network(Internals{b, m, j, b.router, b.queues, b.copier, b.retained, b.offers, b.options.Log, memory})
	}
}

// Name is the broker's name.
func (b *Broker) Name() string { return b.options.Name }

// Done is closed when the broker has stopped, by Close or by itself.
func (b *Broker) Done() <-chan struct{} { return b.monitor.Context().Done() }

// Err says why the broker stopped by itself. It is nil before that, and after Close.
func (b *Broker) Err() error {
	if err := context.Cause(b.monitor.Context()); !errors.Is(err, sdk.ReasonBrokerStopping) {
		return err
	}
	return nil
}

// Quiesce says that the broker is about to stop. Its transports end their sessions first, which is no fault of the
// messages that those hold.
func (b *Broker) Quiesce() {
	b.monitor.Lock()
	defer b.monitor.Unlock()
	b.queues.Quiesce()
}

// Close ends every session, waits for what has been admitted to be on disk, and stops. The store stays open. Call it also
// after the broker has stopped by itself.
func (b *Broker) Close(ctx context.Context) error {
	stopping := sdk.Errorf(sdk.ReasonBrokerStopping, "broker %s is shutting down", b.Name())
	y := b.monitor.Lock()
	b.beginStopping(stopping)
	y.FinishAll()
	b.queues.RecordMissed()
	b.clients.AwaitWillSenders(y)
	err := b.journal.AwaitDurable(ctx, y)
	b.monitor.Unlock()
	b.stop(stopping)
	b.monitor.Wait()
	if b.Err() != nil {
		return nil // Err has already told of it.
	}
	return err
}

// stop ends the broker at once. It takes the lock.
func (b *Broker) stop(cause error) {
	b.monitor.Lock()
	defer b.monitor.Unlock()
	b.beginStopping(sdk.Errorf(sdk.ReasonConnectionBroken, "broker %s has stopped: %v", b.Name(), cause))
	b.monitor.Cancel(cause)
}

func (b *Broker) beginStopping(reason error) {
	if b.monitor.Stopping() != nil {
		return
	}
	b.monitor.BeginStopping(reason)
	for _, s := range b.sessions.Values() {
		s.end(reason, sdk.CloseOptions{})
	}
}

// change takes the lock, applies a change, and waits until it is on disk.
func (b *Broker) change(ctx context.Context, apply func() error) error {
	return b.changeYielding(ctx, func(monitor.Yield) error { return apply() })
}

// changeYielding is change for one that may give up the lock on its way.
func (b *Broker) changeYielding(ctx context.Context, apply func(monitor.Yield) error) error {
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	if err := b.monitor.Stopping(); err != nil {
		return err
	}
	b.records.Begin(ctx)
	if err := apply(y); err != nil || deferred(ctx) {
		return err
	}
	return b.journal.AwaitDurable(ctx, y)
}

// redefined has senders resolve their destinations afresh.
func (b *Broker) redefined() { b.generation.Add(1) }

// keepHouse forgets what is idle or abandoned, looks after the spill folder, and logs notices.
func (b *Broker) keepHouse(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for seconds := 1; ; seconds++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		y := b.monitor.Lock()
		b.activity.ForgetIdle(y)
		if seconds%60 == 0 {
			b.duplicates.ForgetIdle(y, b.options.DuplicateWindow)
		}
		b.takenIDs.Tend()
		b.histories.Tend(y.Step)
		b.deleteAbandoned(y, seconds)
		b.queues.TendSpill(y)
		logNotices := b.notices.Tick()
		b.monitor.Unlock()
		logNotices(b.options.Log)
	}
}
