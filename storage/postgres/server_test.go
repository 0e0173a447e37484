package postgres

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
)

// TestServerChanges has the tests that change a whole server, one after the other.
func TestServerChanges(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	t.Run("a crash loses nothing, and the owner returns first", func(t *testing.T) { ownerReturnsAfterCrash(t, server.NewDatabase(t)) })
	t.Run("fsync is required", func(t *testing.T) { fsyncIsRequired(t, server.NewDatabase(t)) })
	t.Run("replicas", func(t *testing.T) { replicas(t, server.NewDatabase(t)) })
}

func ownerReturnsAfterCrash(t *testing.T, db *pgtest.Database) {
	owner, standby := start(t, db.URL()).acquire(), start(t, db.URL())
	must(t, owner.putInTable("a", "1"))
	must(t, owner.put("b", "1"))
	wantError(t, standby.tryAcquire(), sdk.ErrFenced, "in epoch 1")

	db.Server.Crash()
	wantError(t, owner.put("c", "1"), nil, "")
	wantError(t, owner.tryAcquire(), nil, "cannot connect")
	wantError(t, standby.tryAcquire(), nil, "")
	db.Server.Start()
	wantError(t, standby.tryAcquire(), sdk.ErrFenced, "a moment to return")
	must(t, owner.tryAcquire())
	owner.want(2, 2, "a=1 b=1")
}

func configure(t *testing.T, db *pgtest.Database, setting, value string) {
	db.Exec(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", setting, value))
	db.Exec("SELECT pg_reload_conf()")
	await(t, db, fmt.Sprintf("SELECT current_setting('%s') = '%s'", setting, value))
}

func fsyncIsRequired(t *testing.T, db *pgtest.Database) {
	owner := start(t, db.URL()).acquire()
	configure(t, db, "fsync", "off")
	defer configure(t, db, "fsync", "on")
	wantError(t, owner.put("a", "1"), nil, "fsync = off")
	wantError(t, owner.tryAcquire(), nil, "fsync = off")
}

func replicas(t *testing.T, db *pgtest.Database) {
	replica := db.Replica()
	wantError(t, start(t, replica.URL()).tryAcquire(), nil, "read only")
	both := strings.Replace(db.URL(), "host=", "host="+url.QueryEscape(replica.Server.SocketDir()+","), 1)
	owner := start(t, both).acquire()
	wantRedundancy := func(synchronous bool) {
		t.Helper()
		if r, err := owner.Redundancy(t.Context()); err != nil || r.Replicas != 1 || r.Synchronous != synchronous || len(r.Standbys) > 0 {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
	await(t, db, "SELECT state = 'streaming' FROM pg_stat_replication")
	wantRedundancy(false)
	configure(t, db, "synchronous_standby_names", "*")
	await(t, db, "SELECT sync_state = 'sync' FROM pg_stat_replication")
	wantRedundancy(true)
	must(t, owner.put("replicated", "1"))

	// The server calls a commit a success when its wait for the replica is cancelled.
	replica.Server.Stop()
	outcome := make(chan error, 1)
	go func() { outcome <- owner.put("unreplicated", "1") }()
	await(t, db, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	wantError(t, <-outcome, nil, "canceling wait for synchronous replication")

	configure(t, db, "synchronous_standby_names", "")
	owner.acquire().want(2, 2, "replicated=1 unreplicated=1")
	standby := start(t, both)
	wantError(t, standby.tryAcquire(), sdk.ErrFenced, "in epoch 2")
	db.Server.Crash()
	replica.Server.Start()
	replica.Exec("SELECT pg_promote()")
	for _, i := range []*instance{owner, standby} {
		wantError(t, i.tryAcquire(), nil, "")
		wantError(t, i.tryAcquire(), sdk.ErrDamaged, "at commit 1 of epoch 1, but had reached commit 2 of epoch 2")
	}
	start(t, both).acquire().want(2, 1, "replicated=1")
}
