package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/internal/contract"
)

const (
	// statementBytes bounds the keys and values that one statement carries, unless one alone is larger.
	statementBytes = 8 << 20
	// slowestLink, in bytes a second, gives the time that a large write may spend on its way to the server.
	slowestLink = 1 << 20

	appendCommit = `INSERT INTO commits SELECT $2, $1, $3, $4 FROM fence($1)`
)

func (s *store) Commit(ctx context.Context, b sdk.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.acquired()
	if err != nil {
		return err
	}
	if err := contract.CheckBatch(v.lease, b); err != nil {
		return err
	}
	// Of a purge, the store can only empty its log. Dead rows and PostgreSQL's own log are for the database's operator.
	if weight := weigh(b.Changes); v.weight+weight < s.checkpointWeight && !b.Purges() {
		r := encodeRecord(b.Changes)
		changes, _ := r.changes() // The caller may reuse its own slices.
		v = v.after(changes)
		err = s.write(ctx, weight, func(ctx context.Context) error {
			_, err := s.session.conn.Exec(ctx, appendCommit, b.Epoch, b.Sequence, []byte(r), recordChecksum(b.Sequence, r))
			return err
		})
	} else {
		v = v.after(b.Changes)
		err = s.write(ctx, v.weight, func(ctx context.Context) error { return s.checkpoint(ctx, v) })
		v = v.checkpointed()
	}
	if err != nil {
		return err
	}
	s.view.Store(v)
	s.known.sequence = b.Sequence
	return nil
}

// checkpoint makes v's commit by writing all of its overlay to the table, in place of the log.
func (s *store) checkpoint(ctx context.Context, v *view) error {
	epoch, sequence := v.lease.Epoch, v.lease.Sequence
	return pgx.BeginFunc(ctx, s.session.conn, func(tx pgx.Tx) (err error) {
		if _, err := tx.Exec(ctx, appendCommit, epoch, sequence, []byte{}, recordChecksum(sequence, nil)); err != nil {
			return err
		}
		var rows tableChanges
		v.overlay.Scan(func(c sdk.Change) bool {
			rows.add(c)
			if rows.bytes >= statementBytes {
				err = rows.flush(ctx, tx)
			}
			return err == nil
		})
		if err == nil {
			err = rows.flush(ctx, tx)
		}
		if err == nil {
			_, err = tx.Exec(ctx, `WITH emptied AS (DELETE FROM commits WHERE sequence >= $1 AND sequence < $2)
				UPDATE ownership SET checkpoint = $2`, v.checkpoint, sequence)
		}
		return err
	})
}

// tableChanges are the parameters of one statement of a checkpoint. No key is in them twice.
type tableChanges struct {
	deleted, keys, values [][]byte
	checksums             []int32
	bytes                 int
}

func (t *tableChanges) add(c sdk.Change) {
	t.bytes += changeWeight + len(c.Key) + len(c.Value)
	if len(c.Value) == 0 {
		t.deleted = append(t.deleted, c.Key)
		return
	}
	t.keys, t.values, t.checksums = append(t.keys, c.Key), append(t.values, c.Value), append(t.checksums, checksum(c.Key, c.Value))
}

func (t *tableChanges) flush(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `
		WITH deleted AS (DELETE FROM entries WHERE key = ANY($1))
		INSERT INTO entries SELECT unnest($2::bytea[]), unnest($3::bytea[]), unnest($4::integer[])
		ON CONFLICT (key) DO UPDATE SET value = excluded.value, checksum = excluded.checksum`,
		t.deleted, t.keys, t.values, t.checksums)
	*t = tableChanges{}
	return err
}

// write runs the owner's statements, which send about so many bytes. After a failure of unknown outcome it hangs up,
// so that nothing more is read or written until Acquire has settled it.
func (s *store) write(ctx context.Context, bytes int, statements func(context.Context) error) error {
	err := s.explain(s.runRenewingLease(ctx, bytes, statements))
	if err != nil && !errors.Is(err, sdk.ErrFull) {
		s.hangUp()
	}
	return err
}

// runRenewingLease runs statements for as long as the server is seen to work on them, and renews the lease meanwhile. A slow
// disk, a large message or a late replica would be no better for a standby.
func (s *store) runRenewingLease(ctx context.Context, bytes int, statements func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	aside, backend, patience := s.session.attendant, s.session.backend, s.patience()
	inTransitUntil := time.Now().Add(time.Duration(bytes/slowestLink) * time.Second)

	var attendant sync.WaitGroup
	attendant.Add(1)
	slow := time.AfterFunc(patience/4, func() {
		defer attendant.Done()
		silence := time.AfterFunc(patience*3/4, func() { cancel(fmt.Errorf("the database has not answered for %v", patience)) })
		defer silence.Stop()
		for tick := time.Tick(patience / 4); ctx.Err() == nil; {
			renewed, _ := aside.Exec(ctx, `
				SELECT set_config('synchronous_commit', 'off', true), nextval('renewals')
				FROM (`+lockHolder+`) AS holder JOIN pg_stat_activity USING (pid)
				WHERE pid = $1 AND ($2 OR wait_event_type IS DISTINCT FROM 'Client')`, backend, time.Now().Before(inTransitUntil))
			if renewed.RowsAffected() > 0 {
				silence.Reset(patience)
			}
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	})
	s.session.warning = ""
	err := statements(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil && s.session.warning != "":
		err = fmt.Errorf("the server warned: %s", s.session.warning)
	}
	cancel(nil)
	if !slow.Stop() {
		attendant.Wait()
	}
	return err
}
