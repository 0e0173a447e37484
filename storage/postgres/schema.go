package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

const (
	// schemaVersion is the version of schema.sql, and of the records in its tables.
	schemaVersion = 1
	// oldestServer is the first release in which pg_terminate_backend can wait.
	oldestServer = 14
)

//go:embed schema.sql
var schemaSQL string

// prepare checks the server and the schema, and creates the latter if it is new.
func (s *store) prepare(ctx context.Context) error {
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	var hasSchema, hasTables bool
	look := func() error {
		return s.session.conn.QueryRow(ctx, `SELECT to_regnamespace(quote_ident($1)) IS NOT NULL,
			to_regclass(quote_ident($1) || '.ownership') IS NOT NULL`, s.schema).Scan(&hasSchema, &hasTables)
	}
	if err := look(); err != nil {
		return err
	}
	if !hasTables {
		// It fails also if another instance has just done the same.
		if err := s.createSchema(ctx, hasSchema); err != nil && (look() != nil || !hasTables) {
			return fmt.Errorf("cannot create the store: %w", err)
		}
	}
	if err := s.checkIdentity(ctx); err != nil {
		return err
	}
	return s.checkPrivileges(ctx)
}

func (s *store) checkServer(ctx context.Context) error {
	var release int
	var syncs, writesFullPages bool
	err := s.session.conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::integer / 10000,
		current_setting('fsync')::boolean, current_setting('full_page_writes')::boolean`).Scan(&release, &syncs, &writesFullPages)
	switch {
	case err != nil:
		return err
	case release < oldestServer:
		return fmt.Errorf("the server is PostgreSQL %d, and the store needs %d or later", release, oldestServer)
	case !syncs:
		return errors.New("the server runs with fsync = off, so an acknowledged message would not be on disk; turn fsync on")
	case !writesFullPages:
		s.log.Warn("PostgreSQL runs with full_page_writes = off, so a power cut can damage the store unless its file system never tears a page")
	}
	return nil
}

func (s *store) createSchema(ctx context.Context, exists bool) error {
	return pgx.BeginFunc(ctx, s.session.conn, func(tx pgx.Tx) error {
		// An instance that hangs here must not keep the others waiting for good.
		script := "SET LOCAL idle_in_transaction_session_timeout = '10s';"
		if !exists {
			// IF NOT EXISTS would ask for the right to create schemas even where this one is there.
			script += "CREATE SCHEMA " + pgx.Identifier{s.schema}.Sanitize() + ";"
		}
		if _, err := tx.Exec(ctx, script+schemaSQL); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO ownership (version, broker) VALUES ($1, $2)`, schemaVersion, s.broker); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO commits VALUES (0, 0, '', $1)`, recordChecksum(0, nil))
		return err
	})
}

// checkIdentity reads only the two columns that every version has.
func (s *store) checkIdentity(ctx context.Context) error {
	var version int
	var broker string
	switch err := s.session.conn.QueryRow(ctx, `SELECT version, broker FROM ownership`).Scan(&version, &broker); {
	case errors.Is(err, pgx.ErrNoRows):
		return errNoOwnership
	case err != nil:
		return err
	case version > schemaVersion:
		return fmt.Errorf("it is at version %d, and this release reads up to version %d; use a newer one", version, schemaVersion)
	case broker != s.broker:
		return fmt.Errorf("it belongs to broker %s, not %s; start with --name %[1]s, or choose another database or storage.postgres.schema", broker, s.broker)
	}
	return nil
}

// checkPrivileges finds at the start what a standby would otherwise find when it is needed.
func (s *store) checkPrivileges(ctx context.Context) error {
	var lacking *string
	err := s.session.conn.QueryRow(ctx, `
		SELECT string_agg(privilege || ' on ' || name, ', ') FROM (VALUES
			('ownership', '{UPDATE}'::text[]), ('commits', '{SELECT,INSERT,DELETE}'),
			('entries', '{SELECT,INSERT,UPDATE,DELETE}'), ('renewals', '{SELECT,UPDATE}')
		) AS needs (name, privileges), unnest(privileges) AS privilege
		WHERE NOT has_table_privilege(name, privilege)`).Scan(&lacking)
	if err == nil && lacking != nil {
		return fmt.Errorf("permission denied: role %q lacks the privileges %s", s.database.ConnConfig.User, *lacking)
	}
	return err
}
