package postgres

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/graftmq/graftmq/sdk"
)

// The SQLSTATE codes that mean more than a failure.
const (
	codeFenced         = "GM001" // raised by schema.sql
	codeDiskFull       = "53100"
	codeNoPrivilege    = "42501"
	codeNoTable        = "42P01"
	codeDataCorrupted  = "XX001"
	codeIndexCorrupted = "XX002"
)

var errNoOwnership = damaged("table ownership is empty")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", sdk.ErrDamaged, fmt.Sprintf(format, args...))
}

// explain names the place of an error, and marks those of the server's that the contract has a word for.
func (c config) explain(err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case codeFenced:
			err = fmt.Errorf("%w: %s", sdk.ErrFenced, refusal.Message)
		case codeDiskFull:
			// A PANIC, as when the server's own log is full, may come after the commit is on disk.
			if refusal.SeverityUnlocalized == "ERROR" {
				err = fmt.Errorf("%w: %w", sdk.ErrFull, err)
			}
		case codeNoTable, codeDataCorrupted, codeIndexCorrupted:
			err = fmt.Errorf("%w: %w", sdk.ErrDamaged, err)
		case codeNoPrivilege:
			err = fmt.Errorf("role %q lacks privileges: %w; let it own the database, or the schema", c.database.ConnConfig.User, err)
		}
	}
	return fmt.Errorf("schema %q of database %q: %w", c.schema, c.databaseName(), err)
}

// databaseName is the role's name if the URL gives none, as the server has it.
func (c config) databaseName() string {
	if name := c.database.ConnConfig.Database; name != "" {
		return name
	}
	return c.database.ConnConfig.User
}
