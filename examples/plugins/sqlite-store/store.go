package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/graftmq/graftmq/sdk"
)

// SQLite's write-ahead log gives a scan a snapshot that holds up no commit, and FULL syncs it at each one.
const options = "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"

// Blobs compare byte by byte, which is the order that the broker needs.
const schema = `
	CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL);
	CREATE TABLE IF NOT EXISTS lease (epoch INTEGER NOT NULL, sequence INTEGER NOT NULL);
	INSERT INTO lease SELECT 0, 0 WHERE NOT EXISTS (SELECT 1 FROM lease);`

type store struct {
	path     string
	db       *sql.DB
	lock     *flock.Flock // The system releases it when this process dies.
	acquired atomic.Bool
}

// newStore touches no file: a standby starts while another broker still owns the store.
func newStore(env sdk.Environment) (sdk.Store, error) {
	path := filepath.Join(env.DataDir, "store.db")
	if err := env.Settings.Parse(func(f *flag.FlagSet) { f.StringVar(&path, "path", path, "the database file") }); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?"+options)
	if err != nil {
		return nil, err
	}
	return &store{path: path, db: db, lock: flock.New(path + ".lock")}, nil
}

func (s *store) Acquire(ctx context.Context) (lease sdk.Lease, err error) {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return lease, err
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return lease, err
	} else if !locked {
		return lease, fmt.Errorf("%w: %s is locked", sdk.ErrFenced, s.lock.Path())
	}
	if _, err := s.db.ExecContext(ctx, schema); err != nil {
		return lease, s.explain(err)
	}
	err = s.db.QueryRowContext(ctx, `UPDATE lease SET epoch = epoch + 1 RETURNING epoch, sequence`).Scan(&lease.Epoch, &lease.Sequence)
	s.acquired.Store(err == nil)
	return lease, s.explain(err)
}

func (s *store) Renew(ctx context.Context, epoch uint64) error {
	return s.transact(ctx, func(_ *sql.Tx, lease sdk.Lease) error { return checkEpoch(lease, epoch) })
}

func (s *store) Commit(ctx context.Context, b sdk.Batch) error {
	return s.transact(ctx, func(tx *sql.Tx, lease sdk.Lease) error {
		if err := checkEpoch(lease, b.Epoch); err != nil {
			return err
		}
		if b.Sequence != lease.Sequence+1 {
			return fmt.Errorf("commit %d does not follow the last one, %d", b.Sequence, lease.Sequence)
		}
		put, putErr := tx.Prepare(`REPLACE INTO entries VALUES (?, ?)`)
		remove, removeErr := tx.Prepare(`DELETE FROM entries WHERE key = ?`)
		if err := errors.Join(putErr, removeErr); err != nil {
			return err
		}
		for _, c := range b.Changes {
			var err error
			if len(c.Value) == 0 {
				_, err = remove.Exec(c.Key)
			} else {
				_, err = put.Exec(c.Key, c.Value)
			}
			if err != nil {
				return err
			}
		}
		_, err := tx.Exec(`UPDATE lease SET sequence = ?`, b.Sequence)
		return err
	})
}

func (s *store) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := s.transact(ctx, func(tx *sql.Tx, _ sdk.Lease) error {
		get, err := tx.Prepare(`SELECT value FROM entries WHERE key = ?`)
		if err != nil {
			return err
		}
		for i, key := range keys {
			if err := get.QueryRow(key).Scan(&values[i]); err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
		}
		return nil
	})
	return values, err
}

func (s *store) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (sequence uint64, err error) {
	query, args := `SELECT key, value FROM entries WHERE key >= coalesce(?, x'')`, []any{r.Start}
	if len(r.End) > 0 {
		query, args = query+` AND key < ?`, append(args, r.End)
	}
	query += ` ORDER BY key`
	if r.Limit > 0 {
		query, args = query+` LIMIT ?`, append(args, r.Limit)
	}
	err = s.transact(ctx, func(tx *sql.Tx, lease sdk.Lease) error {
		sequence = lease.Sequence
		rows, err := tx.Query(query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var key, value []byte
			if err := rows.Scan(&key, &value); err != nil {
				return err
			}
			if err := visit(key, value); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	return sequence, err
}

func (s *store) Close() error { return errors.Join(s.db.Close(), s.lock.Unlock()) }

// transact runs work in a transaction, with the lease as that transaction sees it.
func (s *store) transact(ctx context.Context, work func(*sql.Tx, sdk.Lease) error) error {
	if !s.acquired.Load() {
		return errors.New("the store has not been acquired")
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return s.explain(err)
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after Commit.
	var lease sdk.Lease
	if err := tx.QueryRow(`SELECT epoch, sequence FROM lease`).Scan(&lease.Epoch, &lease.Sequence); err != nil {
		return s.explain(err)
	}
	if err := work(tx, lease); err != nil {
		return s.explain(err)
	}
	return s.explain(tx.Commit())
}

func checkEpoch(lease sdk.Lease, epoch uint64) error {
	if epoch != lease.Epoch {
		return fmt.Errorf("%w: its epoch is %d, not %d", sdk.ErrFenced, lease.Epoch, epoch)
	}
	return nil
}

// explain gives SQLite's definite errors the meaning that the broker acts on.
func (s *store) explain(err error) error {
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		switch cause.Code() & 0xff { // The upper bits only add detail.
		case codes.SQLITE_FULL:
			return fmt.Errorf("%w: %s: %w", sdk.ErrFull, s.path, err)
		case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
			return fmt.Errorf("%w: %s: %w", sdk.ErrDamaged, s.path, err)
		}
	}
	return err
}
