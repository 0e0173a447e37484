package pgtest

import (
	"context"
	"fmt"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"
)

const superuser = "postgres"

// Password is that of every database's role.
const Password = "s3cret-of-the-role"

// A Database is owned by an ordinary role of the same name.
type Database struct {
	Name   string
	Server *Server
	t      testing.TB
}

// NewDatabase makes an empty database. Parallel tests may call it.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	name := fmt.Sprint("mq", s.databases.Add(1))
	maintenance := &Database{Name: "postgres", Server: s, t: t}
	maintenance.Exec("CREATE ROLE " + name + " LOGIN PASSWORD '" + Password + "'")
	maintenance.Exec("CREATE DATABASE " + name + " OWNER " + name)
	return &Database{Name: name, Server: s, t: t}
}

// For returns the same database for use by another test, such as a subtest.
func (d Database) For(t testing.TB) *Database {
	d.t = t
	return &d
}

// URL connects as the database's owner.
func (d *Database) URL() string {
	return d.url("", "host="+url.QueryEscape(d.Server.dir)+"&port=5432")
}

func (d *Database) url(address, query string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%[1]s?%[4]s", d.Name, Password, address, query)
}

func (s *Server) superuserURL(database string) string {
	return fmt.Sprintf("host=%s port=5432 user=%s dbname=%s sslmode=disable", s.dir, superuser, database)
}

// Exec runs statements as the superuser.
func (d *Database) Exec(sql string) {
	d.t.Helper()
	d.connected(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

// Query runs a query as the superuser, and returns its rows as to makes them: pgx.RowTo[int], for example.
func Query[Row any](d *Database, to pgx.RowToFunc[Row], sql string, args ...any) (result []Row) {
	d.t.Helper()
	d.connected(func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql, args...)
		result, err = pgx.CollectRows(rows, to)
		return err
	})
	return result
}

// Holds runs a query for one boolean as the superuser.
func (d *Database) Holds(sql string, args ...any) bool {
	d.t.Helper()
	rows := Query(d, pgx.RowTo[bool], sql, args...)
	return len(rows) > 0 && rows[0]
}

func (d *Database) connected(work func(context.Context, *pgx.Conn) error) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, d.Server.superuserURL(d.Name))
	must(d.t, err)
	defer conn.Close(ctx)
	must(d.t, work(ctx, conn))
}

// Replica starts a server that follows d's by streaming replication, and returns its copy of d.
func (d *Database) Replica() *Database {
	d.t.Helper()
	r := newServer(d.t)
	r.run("pg_basebackup", "--pgdata", r.data(), "--host", d.Server.dir, "--username", superuser,
		"--checkpoint", "fast", "--no-sync", "--write-recovery-conf")
	r.Start()
	return &Database{Name: d.Name, Server: r, t: d.t}
}
