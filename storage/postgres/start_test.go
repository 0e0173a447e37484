package postgres

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
)

func TestBadSettingsAreNamedWithoutThePassword(t *testing.T) {
	const good = "postgres://app:s3cret@db/mq"
	for _, c := range []struct{ url, key, value, want string }{
		{url: "", want: "is not set"},
		{url: "postgres://app:s3cret@db:port/mq", want: "not a valid connection URL"},
		{url: "postgres://app:s3cret%zz@db/mq", want: "not a valid connection URL"},
		{url: "mysql://app:s3cret@db/mq", want: "not a valid connection URL"},
		{url: "mysql://app:s3cret@db/mq?tls=true", want: "not a valid connection URL"},
		{url: " postgres://app:s3cret@db/mq?sslmode=require", want: "not a valid connection URL"},
		{url: "host=db password=my s3cret", want: "not a valid connection URL"},
		{url: "host=db password=my s3cret user=app", want: "not a valid connection URL"},
		{url: "host=db user= password=s3cret", want: "not a valid connection URL"},
		{url: "host=db sslmode= password=s3cret", want: "not a valid connection URL"},
		{url: "host=db;Username=app;Password=s3cret", want: "not a valid connection URL"},
		{url: "host=db1,db2;password=s3cret", want: "not a valid connection URL"},
		{url: "postgres://db/mq;Pwd=s3cret", want: "not a valid connection URL"},
		{url: "postgres://app:12/s3cret@db/mq", want: "%2F"},
		{url: "postgres://app:my@s3cret@db/mq", want: "%40"},
		{url: good + "?sslmode=verify-full&sslrootcert=/absent/ca.pem", want: "/absent/ca.pem"},
		{url: good, key: "lease", value: "1s", want: "must be from 2s"},
		{url: good, key: "schema", value: strings.Repeat("s", 61) + "{name}", want: "1 to 63 bytes"},
		{url: good, key: "shema", value: "s", want: "unknown setting"},
	} {
		t.Run(c.want, func(t *testing.T) {
			settings := sdk.Settings{"url": c.url}
			if c.key != "" {
				settings[c.key] = c.value
			}
			_, err := New(sdk.Environment{BrokerName: "QM1", Settings: settings})
			wantError(t, err, nil, c.want)
		})
	}
}

func mistakesAreNamed(t *testing.T, db *pgtest.Database) {
	refused := func(url string, kind error, words string) {
		t.Helper()
		wantError(t, start(t, url).tryAcquire(), kind, words)
	}
	refused(strings.Replace(db.URL(), pgtest.Password, "another-s3cret", 1), nil, "password authentication failed")
	refused(strings.Replace(db.URL(), "/"+db.Name+"?", "/absent?", 1), nil, `database "absent" does not exist`)
	refused(strings.Replace(db.URL(), "5432", "5433", 1), nil, "cannot connect to the database of storage.postgres.url")

	db.Exec("REVOKE CREATE ON DATABASE " + db.Name + " FROM " + db.Name)
	refused(db.URL(), nil, "lacks privileges")
	db.Exec("GRANT CREATE ON DATABASE " + db.Name + " TO " + db.Name)
	owner := start(t, db.URL()).acquire()

	// The rest is found also by an instance that would stand by.
	other := start(t, db.URL())
	other.broker = "QM2"
	wantError(t, other.tryAcquire(), nil, "belongs to broker QM1, not QM2")
	db.Exec("REVOKE DELETE ON graftmq.entries FROM " + db.Name)
	refused(db.URL(), nil, "DELETE on entries")
	db.Exec("REVOKE USAGE ON SCHEMA graftmq FROM " + db.Name)
	refused(db.URL(), nil, "permission denied for schema graftmq")
	db.Exec("GRANT USAGE ON SCHEMA graftmq TO " + db.Name + "; UPDATE graftmq.ownership SET version = 2")
	refused(db.URL(), nil, `schema "graftmq" of database "`+db.Name+`": it is at version 2, and this release reads up to version 1`)

	must(t, owner.put("a", "1"))
	owner.want(1, 1, "a=1")
}

func givenSchemaIsEnough(t *testing.T, db *pgtest.Database) {
	const schema = `Odd "name"; of QM1`
	db.Exec(`REVOKE CREATE ON DATABASE ` + db.Name + ` FROM ` + db.Name + `; CREATE SCHEMA "Odd ""name""; of QM1" AUTHORIZATION ` + db.Name)
	settings := sdk.Settings{"schema": strings.Replace(schema, "QM1", "{name}", 1)}
	owner := start(t, db.URL(), settings).acquire()
	must(t, owner.putInTable("a", "1"))
	owner.want(1, 1, "a=1")
	wantError(t, start(t, db.URL(), settings).tryAcquire(), sdk.ErrFenced, "graftmq QM1 on ")
}

func instancesStartTogether(t *testing.T, db *pgtest.Database) {
	outcomes := make([]error, 4)
	var starting sync.WaitGroup
	for n := range outcomes {
		i := start(t, db.URL())
		starting.Go(func() { outcomes[n] = i.tryAcquire() })
	}
	starting.Wait()
	owners := 0
	for _, err := range outcomes {
		if err == nil {
			owners++
		} else if !errors.Is(err, sdk.ErrFenced) {
			t.Error(err)
		}
	}
	r, err := start(t, db.URL()).Redundancy(t.Context())
	if owners != 1 || err != nil || len(r.Standbys) != 3 || r.Replicas != 0 || r.Synchronous {
		t.Errorf("%d owners, with %+v, %v", owners, r, err)
	}
}
