package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/graftmq/graftmq/sdk"
)

// Peek returns the value that a key had at some commit since the last request to purge, or nil if it had none. It
// changes nothing, and works while another instance owns the store. After an error the value is not known.
func Peek(ctx context.Context, env sdk.Environment, key []byte) (value []byte, _ error) {
	c, err := parseSettings(env)
	if err != nil {
		return nil, err
	}
	session, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer session.close()
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	// Asking a table that is not there yet would put an error in the server's log.
	var hasTables bool
	if err := session.conn.QueryRow(ctx, `SELECT to_regclass('entries') IS NOT NULL`).Scan(&hasTables); err != nil || !hasTables {
		return nil, err
	}
	err = session.conn.QueryRow(ctx, `SELECT value FROM entries, ownership WHERE key = $1 AND broker = $2`, key, c.broker).Scan(&value)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return value, err
}
