package network_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// A reference store is a zip file that one release made, and that all later ones must open. It has the data folder of
// a broker named REF, a backup of that, and what the broker showed of it then. None is ever changed or removed.
const (
	referenceStores = "testdata/stores/*.zip"
	referenceName   = "REF"
	format1Store    = "testdata/stores/1.zip"

	dataName     = "data"
	backupName   = "backup"
	showingsName = "showings.json"
)

// A showing is a command and the objects that it printed.
type showing struct {
	Command string
	Objects []map[string]any
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func referenceStorePaths(t *testing.T) []string {
	paths, err := filepath.Glob(referenceStores)
	if err != nil || len(paths) == 0 {
		t.Fatalf("there is no %s: %v", referenceStores, err)
	}
	return paths
}

func unpack(t *testing.T, path string) (dir string) {
	archive, err := zip.OpenReader(path)
	check(t, err)
	defer archive.Close()
	dir = t.TempDir()
	check(t, os.CopyFS(dir, archive))
	return dir
}

// newReference returns a stopped broker with a copy of the data folder in files, if that is not nil.
func newReference(t *testing.T, files fs.FS) *testBroker {
	b := &testBroker{brokertest.New(t, brokertest.Options{Args: []string{"--name", referenceName}}), t, referenceName}
	if files != nil {
		check(t, os.CopyFS(b.DataDir, files))
	}
	return b
}

// store runs a store command on the stopped broker, which must find nothing wrong.
func (b *testBroker) store(args ...string) {
	b.t.Helper()
	if got := b.CLI("", append([]string{"GRAFTMQ_PLUGINS_MODE=linked", "store", "--data", b.DataDir}, args...)...); got.Status != 0 {
		b.t.Fatalf("store %q gave %+v", args, got)
	}
}

// show runs a DISPLAY, or a command line that prints JSON.
func (b *testBroker) show(command string) (objects []map[string]any) {
	b.t.Helper()
	stdin, args := "", strings.Fields(command)
	if args[0] == "DISPLAY" {
		stdin, args = command, []string{"mqsc"}
	}
	got := b.CLI(stdin, append(args, "--json")...)
	if got.Status != 0 {
		b.t.Fatalf("%s gave %+v", command, got)
	}
	for line := range strings.Lines(got.Stdout) {
		var reply struct{ Objects []map[string]any }
		var object map[string]any
		check(b.t, json.Unmarshal([]byte(line), &object))
		check(b.t, json.Unmarshal([]byte(line), &reply))
		objects = append(objects, reply.Objects...)
		if stdin == "" {
			objects = append(objects, object)
		}
	}
	return objects
}

func TestReferenceStoresOpen(t *testing.T) {
	t.Parallel()
	for _, path := range referenceStorePaths(t) {
		dir := unpack(t, path)
		data := os.DirFS(filepath.Join(dir, dataName))
		for name, prepare := range map[string]func(*testing.T) *testBroker{
			"as it is": func(t *testing.T) *testBroker {
				b := newReference(t, data)
				b.store("verify")
				return b
			},
			"from its backup": func(t *testing.T) *testBroker {
				b := newReference(t, nil)
				b.store("restore", filepath.Join(dir, backupName))
				return b
			},
			"salvaged": func(t *testing.T) *testBroker {
				b := newReference(t, nil)
				newReference(t, data).store("salvage", b.DataDir)
				return b
			},
			"migrated to PostgreSQL": func(t *testing.T) *testBroker {
				b, url := newReference(t, data), "storage.postgres.url="+pgtest.Start(t).NewDatabase(t).URL()
				b.store("migrate", "--to", "postgres", "--set", url)
				b.Options.Settings = []string{"storage.plugin=postgres", url}
				return b
			},
		} {
			t.Run(filepath.Base(path)+" "+name, func(t *testing.T) {
				t.Parallel()
				b := prepare(t)
				b.Options.Settings = append(b.Options.Settings, "limits.duplicate_window=876000h") // so that the store's ids are never too old
				b.Start()
				b.expectShowings(filepath.Join(dir, showingsName))
				b.await("DISPLAY CHSTATUS(DOWN.REF)", "STATUS=STOPPED")
				b.expectMessages(name == "salvaged")
				b.expectClients()
				if filepath.ToSlash(path) != format1Store {
					b.expectUnfinishedWork()
				}
			})
		}
	}
}

// Format 1 stored STREAMQ and STRMQOS among the attributes that its release did not act on.
func TestAStreamQueueOfFormat1TakesEffect(t *testing.T) {
	t.Parallel()
	b := newReference(t, os.DirFS(filepath.Join(unpack(t, format1Store), dataName)))
	ctx, store, key := t.Context(), b.openStore(), format.KindQueue.Named("REF.COPIES")
	lease, err := store.Acquire(ctx)
	check(t, err)
	values, err := store.Get(ctx, [][]byte{key})
	check(t, err)
	var record map[string]json.RawMessage
	check(t, json.Unmarshal(values[0], &record))
	record["Extra"] = json.RawMessage(`{"STREAMQ":"REF.DYNAMIC","STRMQOS":"MUSTDUP"}`)
	batch := sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + 1, Changes: []sdk.Change{{Key: key, Value: format.JSON(record)}}}
	check(t, errors.Join(store.Commit(ctx, batch), store.Close()))

	b.Start()
	c := b.Client()
	check(t, c.Put(ctx, "REF.COPIES", sdk.Message{Body: []byte("copied")}))
	b.expectBodies(b.consume("REF.DYNAMIC"), "copied")
	b.MQSC("ALTER QLOCAL(REF.DYNAMIC) PUT(DISABLED)")
	if err := c.Put(ctx, "REF.COPIES", sdk.Message{}); sdk.ReasonOf(err) != sdk.ReasonPutInhibited {
		t.Errorf("a message that cannot be copied gives %v", err)
	}
}

// expectShowings allows for attributes and properties that have been added since.
func (b *testBroker) expectShowings(path string) {
	data, err := os.ReadFile(path)
	check(b.t, err)
	var showings []showing
	check(b.t, json.Unmarshal(data, &showings))
	for _, then := range showings {
		now := b.show(then.Command)
		if len(now) != len(then.Objects) {
			b.t.Errorf("%s shows %d objects, and showed %d", then.Command, len(now), len(then.Objects))
			continue
		}
		for i, object := range then.Objects {
			for key, was := range object {
				is := now[i][key]
				if properties, ok := is.(map[string]any); ok && key == "props" {
					old, _ := was.(map[string]any)
					maps.DeleteFunc(properties, func(name string, _ any) bool { return old[name] == nil && sdk.SetByBroker(name) })
				}
				if !reflect.DeepEqual(is, was) {
					b.t.Errorf("%s: %s of object %d is %.80v, and was %.80v", then.Command, key, i+1, is, was)
				}
			}
		}
	}
}

// What follows is in every reference store.

var (
	farFuture = time.Date(2200, time.January, 2, 3, 4, 5, 0, time.UTC)

	fullMessage = sdk.Message{
		Body: []byte("every field"), ID: []byte("full"), CorrelationID: []byte("order-17"), ContentType: "text/plain", Type: "order",
		Properties: map[string]any{"text": "é", "integer": int64(-5), "float": 0.25, "flag": true, "bytes": []byte{0, 255}},
		ReplyTo:    sdk.Address{Queue: "REPLIES", Broker: "UP"}, Persistent: true, Priority: 7, ExpiresAt: farFuture,
		AppIdentity: "till-3", AccountingToken: []byte("account"), Annotations: map[string][]byte{"mqtt.qos": {1}},
	}
	largeBody    = []byte(strings.Repeat("large ", 30_000))
	numberedSend = sdk.Send{Queue: "REF.ORDERS", Message: sdk.Message{Body: []byte("numbered"), Persistent: true}, Publisher: "till", Sequence: 1}
	keptSession  = sdk.ConnectOptions{ClientID: "kept", Resume: true, KeepFor: sdk.Forever}
	login        = client.Options{User: "app", Password: "reference-password"}
)

// expectMessages takes whether the store was salvaged, after which any message may have been delivered before.
func (b *testBroker) expectMessages(salvaged bool) {
	ctx, c := b.t.Context(), b.Client()
	take := func(from sdk.Source) (m sdk.Message) {
		from.Queue = "REF.ORDERS"
		consumer, err := c.Consume(ctx, from, client.ConsumerOptions{})
		check(b.t, err)
		delivery, err := consumer.TryNext(ctx)
		check(b.t, err)
		if delivery != nil {
			m = *delivery.Message
			delivery.Ack()
		}
		check(b.t, consumer.Close(ctx))
		return m
	}
	got := take(sdk.Source{CorrelationID: fullMessage.CorrelationID})
	want := fullMessage
	want.Redelivered = salvaged
	want.Origin, want.Timestamp, want.Application, got.ExpiresAt = referenceName, got.Timestamp, got.Application, got.ExpiresAt.UTC()
	if !reflect.DeepEqual(got, want) {
		b.t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if got := take(sdk.Source{MessageID: []byte("large")}); !slices.Equal(got.Body, largeBody) {
		b.t.Errorf("the large message has %d bytes", len(got.Body))
	}
}

func (b *testBroker) expectClients() {
	ctx := b.t.Context()
	if user := b.ClientWith(login).Info().User; user != login.User {
		b.t.Errorf("logged in as %q", user)
	}
	session, err := b.Native().Connect(ctx, keptSession)
	check(b.t, err)
	state, err := session.State(ctx)
	if !session.Info().Resumed || string(state["cursor"]) != "17" {
		b.t.Errorf("the kept session has the state %q: %v", state, err)
	}
	if result := send(b.t, session, numberedSend); !result.Duplicate {
		b.t.Error("a message that was sent before is taken for a new one")
	}
}

// What follows is in every reference store from format 2 on.

func identifiedSend(id string) sdk.Send {
	return sdk.Send{Queue: "REF.PAYMENTS", Message: sdk.Message{Body: []byte(id), Properties: map[string]any{sdk.DuplicateProperty: id}}}
}

// expectUnfinishedWork checks the duplicate ids, the replay, the reports and the stream copy that are still to come, and the
// message of a prepared transaction.
func (b *testBroker) expectUnfinishedWork() {
	ctx, c := b.t.Context(), b.ClientWith(login)
	for id, duplicate := range map[string]bool{"older 0": true, "recent": true, "new": false} {
		if result, err := c.Send(ctx, identifiedSend(id)); err != nil || result.Duplicate != duplicate {
			b.t.Errorf("the id %q gives %+v, %v", id, result, err)
		}
	}
	for name, bodies := range map[string][]string{"REF.REWOUND": {"earlier", "waiting", "live"}, "REF.PENDING": {"", "streamed"}} {
		consumer, err := b.Client().Subscribe(ctx, sdk.Subscription{Name: name}, client.ConsumerOptions{})
		check(b.t, err)
		b.expectBodies(consumer, bodies...)
	}
	owed, err := c.Consume(ctx, sdk.Source{Queue: "REF.PAYMENTS", CorrelationID: []byte("owed")}, client.ConsumerOptions{})
	check(b.t, err)
	b.expectBodies(owed, "recent")
	b.expectBodies(b.consume("REF.REPORTS"), "recent")
	b.expectBodies(b.consume("REF.PREPARED"), "free")
}

// expectBodies acknowledges a consumer's next messages, and closes it.
func (b *testBroker) expectBodies(consumer *client.Consumer, bodies ...string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	for _, want := range bodies {
		delivery, err := consumer.Next(ctx)
		if err != nil || string(delivery.Body) != want {
			b.t.Fatalf("got %+v and %v, want %q", delivery, err, want)
		}
		delivery.Ack()
	}
	check(b.t, consumer.Close(ctx))
}

// A sender is a session of any kind.
type sender interface {
	Send(context.Context, []sdk.Send, func([]sdk.Result))
}

func send(t testing.TB, session sender, s sdk.Send) sdk.Result {
	t.Helper()
	answer := make(chan sdk.Result, 1)
	session.Send(t.Context(), []sdk.Send{s}, func(results []sdk.Result) { answer <- results[0] })
	result := <-answer
	check(t, result.Err)
	return result
}
