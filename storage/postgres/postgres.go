// Package postgres keeps a broker's store in PostgreSQL, where several instances of the broker can share it.
//
// An advisory lock picks the owner, and an epoch that every commit checks makes that safe. A commit is one row of a
// short log, and its changes are read from memory. Every few megabytes a commit is a checkpoint instead, which moves
// what has survived into a table and empties the log. So a message that is consumed in time costs the database no
// row of its own, and a new owner has little to replay.
package postgres

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/internal/contract"
)

// New returns the store that the settings name. It makes no connection.
func New(env sdk.Environment) (sdk.Store, error) {
	c, err := parseSettings(env)
	if err != nil {
		return nil, err
	}
	if env.Log == nil {
		env.Log = slog.New(slog.DiscardHandler)
	}
	return &store{config: c, log: env.Log}, nil
}

var _ sdk.SharedStore = (*store)(nil)

type store struct {
	config
	log *slog.Logger

	// view is nil unless the store has been acquired and nothing has failed since.
	view atomic.Pointer[view]

	// mu is held by all but reads.
	mu      sync.Mutex
	closed  bool
	session *session
	// granted is the latest grant to this instance, and known the furthest that it has seen the database get.
	granted grant
	known   position
	watch   watch
}

func (s *store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.hangUp()
	return nil
}

// hangUp ends the session, and with it the lock.
func (s *store) hangUp() {
	s.view.Store(nil)
	if s.session != nil {
		s.session.close()
		s.session = nil
	}
}

func (s *store) acquired() (*view, error) {
	if v := s.view.Load(); v != nil {
		return v, nil
	}
	return nil, contract.ErrNotAcquired
}

func (s *store) Renew(ctx context.Context, epoch uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.acquired()
	if err != nil {
		return err
	}
	if err := contract.CheckEpoch(v.lease, epoch); err != nil {
		return err
	}
	return s.write(ctx, 0, func(ctx context.Context) error {
		// A renewal need not last, so it waits for no disk and no replica.
		_, err := s.session.conn.Exec(ctx, `SELECT set_config('synchronous_commit', 'off', true), fence($1), nextval('renewals')`, epoch)
		return err
	})
}
