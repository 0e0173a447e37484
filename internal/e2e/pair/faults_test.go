//go:build linux

package pair_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/pgtest"
)

var (
	faultCount = flag.Int("faults", 5, "how many faults TestFaults causes")
	faultSeed  = flag.Uint64("seed", 1, "what decides the order and the length of the faults, and the traffic")
	faultLease = flag.Duration("lease", shortLease, "the lease in TestFaults")
)

// A fault returns once its cause is gone. The brief ones end at a random moment, so as to race the take-over.
type fault struct {
	name  string
	cause func(r *trial, owner, standby *instance, brief time.Duration)
}

// faults begins with those that every run causes.
var faults = []fault{
	{"kill the owner", func(r *trial, owner, standby *instance, _ time.Duration) {
		owner.Kill()
		r.awaitServing(standby)
		owner.Launch()
	}},
	{"freeze the owner", func(r *trial, owner, standby *instance, _ time.Duration) {
		defer owner.freeze()()
		r.awaitServing(standby)
		r.awaitProgress()
	}},
	{"cut the owner off", func(r *trial, owner, standby *instance, _ time.Duration) {
		owner.link.Cut()
		defer owner.link.Heal()
		r.awaitServing(standby)
		r.awaitClosed(owner)
		r.awaitProgress()
	}},
	{"crash the database", func(r *trial, _, _ *instance, _ time.Duration) {
		r.db.Server.Crash()
		r.db.Server.Start()
	}},
	{"drop the owner's lock and not its session", func(r *trial, _, _ *instance, _ time.Duration) {
		r.awaitNewEpoch(r.slipLock)
	}},

	{"stop the owner", func(r *trial, owner, standby *instance, _ time.Duration) {
		owner.Stop()
		r.awaitServing(standby)
		owner.Launch()
	}},
	{"freeze the owner briefly", func(_ *trial, owner, _ *instance, brief time.Duration) {
		defer owner.freeze()()
		time.Sleep(brief)
	}},
	{"cut the owner off briefly", func(_ *trial, owner, _ *instance, brief time.Duration) {
		owner.link.Cut()
		defer owner.link.Heal()
		time.Sleep(brief)
	}},
	{"lose the database's answers", func(r *trial, owner, _ *instance, _ time.Duration) {
		defer owner.link.Heal()
		r.awaitNewEpoch(owner.link.CutReplies)
	}},
	{"restart the database", func(r *trial, _, _ *instance, brief time.Duration) {
		r.db.Server.Stop()
		time.Sleep(brief)
		r.db.Server.Start()
	}},
	{"kill the owner and crash the database", func(r *trial, owner, standby *instance, _ time.Duration) {
		r.db.Server.Crash()
		owner.Kill()
		r.db.Server.Start()
		r.awaitServing(standby)
		owner.Launch()
	}},
	{"kill the owner's storage plugin", func(r *trial, owner, standby *instance, _ time.Duration) {
		if owner.Options.Mode == brokertest.Linked {
			owner.Kill()
			r.awaitServing(standby)
			owner.Launch()
			owner, _ = r.settle()
		}
		pid := owner.Plugins()["storage/postgres"].PID
		if pid <= 0 {
			r.t.Fatal("the plugin has no process")
		}
		r.awaitNewEpoch(func() { must(r.t, syscall.Kill(pid, syscall.SIGKILL)) })
	}},
}

func (r *trial) slipLock() { r.db.Exec("INSERT INTO slips DEFAULT VALUES") }

func (r *trial) awaitNewEpoch(cause func()) {
	r.t.Helper()
	before := r.epoch()
	cause()
	r.await("there is a new epoch", func() bool { return r.epoch() > before })
}

// deal returns count faults in a random order, each kind as often as the others.
func deal(random *rand.Rand, count int) []fault {
	dealt := slices.Repeat(faults, count/len(faults)+1)[:count]
	random.Shuffle(count, func(i, j int) { dealt[i], dealt[j] = dealt[j], dealt[i] })
	return dealt
}

func TestFaults(t *testing.T) {
	t.Parallel()
	r := startTrial(t, pgtest.Start(t).NewDatabase(t), *faultLease, *faultSeed)
	publishing, stop := context.WithCancel(t.Context())
	defer stop()
	awaitPublishers := r.publishUntil(publishing)

	random := rand.New(rand.NewPCG(*faultSeed, 0))
	for n, f := range deal(random, *faultCount) {
		r.awaitProgress()
		owner, standby := r.settle()
		if t.Failed() {
			return
		}
		t.Logf("fault %d, with the %s instance as the owner: %s", n+1, owner.name, f.name)
		f.cause(r, owner, standby, time.Duration(random.Int64N(int64(*faultLease+2*time.Second))))
	}
	r.awaitProgress()
	r.settle()
	stop()
	awaitPublishers()

	h := r.finish()
	found, examples := h.check()
	grants := len(slices.DeleteFunc(slices.Clone(h.writes), func(w write) bool { return !w.Grant }))
	t.Logf("seed %d: %d faults, %d epochs, %d commits, %d messages acknowledged: %+v",
		*faultSeed, *faultCount, grants, len(h.writes)-grants, len(h.acknowledged), found)
	if found != (findings{}) {
		t.Errorf("%+v, such as %q", found, examples)
	}
}

// Fencing is switched off in the test's own database: the function that checks the epoch does nothing, and two owners
// may use one sequence number.
func checkerFailsWithoutFencing(t *testing.T, db *pgtest.Database) {
	r := startTrial(t, db, time.Minute, *faultSeed)
	db.Exec(`CREATE OR REPLACE FUNCTION graftmq.fence(claimed bigint) RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
		ALTER TABLE graftmq.commits DROP CONSTRAINT commits_pkey`)
	deposed, successor := r.settle()
	r.slipLock()
	r.publishers[0].burst()
	r.awaitServing(successor)
	r.publishers[0].burst()
	deposed.Kill()
	r.publishers[0].burst()

	found, examples := r.finish().check()
	t.Logf("%+v, such as %q", found, examples)
	if found.lost == 0 || found.byDeposedOwner == 0 {
		t.Error("the checker has missed what the deposed owner did")
	}
}
