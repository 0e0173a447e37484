package encryption

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/memory"
)

// unknownKind is one that declares no layout.
const unknownKind = '~'

// A faultyStore lets a test come between a call and a store in memory.
type faultyStore struct {
	sdk.Store
	onCommit func(b sdk.Batch, apply func() error) error
	onGet    func(ctx context.Context) error
	lease    func(*sdk.Lease)
}

func (f *faultyStore) Acquire(ctx context.Context) (sdk.Lease, error) {
	lease, err := f.Store.Acquire(ctx)
	if f.lease != nil {
		f.lease(&lease)
	}
	return lease, err
}

func (f *faultyStore) Commit(ctx context.Context, b sdk.Batch) error {
	apply := func() error { return f.Store.Commit(ctx, b) }
	if f.onCommit == nil {
		return apply()
	}
	return f.onCommit(b, apply)
}

func (f *faultyStore) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	if f.onGet != nil {
		if err := f.onGet(ctx); err != nil {
			return nil, err
		}
	}
	return f.Store.Get(ctx, keys)
}

// A rig is a store, with a map of what it should hold.
type rig struct {
	testing.TB
	inner *faultyStore
	// store is inner itself if the rig was opened with no key.
	store sdk.Store
	keys  Keys
	lease sdk.Lease
	want  map[string]string
}

func newRig(t testing.TB, key *Key) *rig {
	r := &rig{TB: t, inner: &faultyStore{Store: must(memory.New(sdk.Environment{}))}, want: map[string]string{}}
	r.check(r.open(Keys{Current: key}))
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(keys Keys) (err error) {
	if r.keys, r.store = keys, r.inner; keys.Current != nil {
		r.store = New(r.inner, Options{Keys: keys, Broker: "QM1", Log: slog.New(slog.DiscardHandler)})
	}
	r.lease, err = r.store.Acquire(r.Context())
	return err
}

func put(key, value string) sdk.Change { return sdk.Change{Key: []byte(key), Value: []byte(value)} }

func (r *rig) try(changes ...sdk.Change) error {
	err := r.store.Commit(r.Context(), sdk.Batch{Epoch: r.lease.Epoch, Sequence: r.lease.Sequence + 1, Changes: changes})
	if err == nil {
		r.lease.Sequence++
		r.expect(changes)
	}
	return err
}

func (r *rig) expect(changes []sdk.Change) {
	for _, c := range changes {
		if r.want[string(c.Key)] = string(c.Value); len(c.Value) == 0 {
			delete(r.want, string(c.Key))
		}
	}
}

func (r *rig) commit(changes ...sdk.Change) {
	r.Helper()
	r.check(r.try(changes...))
}

// tamper changes the inner store, as its disk or a stranger might.
func (r *rig) tamper(changes ...sdk.Change) {
	r.Helper()
	lease := must(r.inner.Store.Acquire(r.Context()))
	r.check(r.inner.Store.Commit(r.Context(), sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + 1, Changes: changes}))
}

func collect(read Reader) (map[string]string, error) {
	records := map[string]string{}
	return records, read(func(key, value []byte) error { records[string(key)] = string(value); return nil })
}

// stored is what the inner store has.
func (r *rig) stored() map[string]string { return must(collect(ReaderOf(r.Context(), r.inner))) }

func (r *rig) storedKey(key string) string {
	return string(r.store.(*Store).session.Load().generation.newCodec().storedKey([]byte(key)))
}

func (r *rig) scan(span sdk.Range) (keys []string) {
	r.Helper()
	_, err := r.store.Scan(r.Context(), span, func(key, value []byte) error {
		if keys = append(keys, string(key)); r.want[string(key)] != string(value) {
			return fmt.Errorf("key %q has %.40q", key, value)
		}
		return nil
	})
	r.check(err)
	return keys
}

func (r *rig) wanted(span sdk.Range) (keys []string) {
	for key := range r.want {
		if key >= string(span.Start) && key < string(span.End) {
			keys = append(keys, key)
		}
	}
	if slices.Sort(keys); span.Limit > 0 {
		return keys[:min(len(keys), span.Limit)]
	}
	return keys
}

// expectReadable reads the store as a tool does.
func (r *rig) expectReadable(keys Keys) {
	r.Helper()
	var lastKind byte
	read := keys.Decrypted(ReaderOf(r.Context(), r.inner), func(damage error) { r.Errorf("found: %v", damage) })
	got, err := collect(func(visit func(key, value []byte) error) error {
		return read(func(key, value []byte) error {
			if key[0] < lastKind {
				return fmt.Errorf("kind %c follows %c", key[0], lastKind)
			}
			lastKind = key[0]
			return visit(key, value)
		})
	})
	if err != nil || !maps.Equal(got, r.want) {
		r.Fatalf("read %d records of %d, or one differs: %v", len(got), len(r.want), err)
	}
}

// expectWhole also reads each kind in pages, and each key by itself, as the broker does.
func (r *rig) expectWhole() {
	r.Helper()
	r.expectReadable(r.keys)
	for kind := format.Kind('A'); kind <= unknownKind; kind++ {
		var got []string
		for page := kind.Range(); ; page.Start = []byte(got[len(got)-1] + "\x00") {
			page.Limit = 100
			keys := r.scan(page)
			if got = append(got, keys...); len(keys) < page.Limit {
				break
			}
		}
		if layout := kind.Layout(); layout.Hidden > 0 && !layout.Sorted {
			slices.Sort(got)
		}
		if want := r.wanted(kind.Range()); !slices.Equal(got, want) {
			r.Fatalf("kind %c has %d keys of %d, or they are out of order", kind, len(got), len(want))
		}
	}
	for key, want := range r.want {
		if got := must(r.store.Get(r.Context(), [][]byte{[]byte(key)})); string(got[0]) != want {
			r.Fatalf("key %q has %.40q", key, got[0])
		}
	}
}

// secret is in every value that randomChanges makes, and in every part of a key that comes from a user.
const secret = "secret"

func randomKey(random *rand.Rand, choices int) []byte {
	n := uint64(random.IntN(choices))
	text := fmt.Sprintf("%s/%d/%d%s", secret, n%37, n/2, strings.Repeat("\x00", int(n%2)))
	switch random.IntN(12) {
	case 0:
		return format.KindMessage.Numbered(n)
	case 1:
		return format.KindQueue.Named(text)
	case 2:
		return append(format.KindRetainedExpiry.Numbered(n%5), text...)
	case 3:
		return slices.Concat(format.KindIndex.Numbered(1), []byte(secret+"--"), format.KindIndex.Numbered(n))
	case 4:
		return format.Kind(unknownKind).Named(text)
	case 5:
		return []byte(format.RetainedKey(text + strings.Repeat("/long", int(n%7)*20)))
	}
	return []byte(format.RetainedKey(text))
}

func randomChanges(random *rand.Rand, count, choices, percentDeletes int) (changes []sdk.Change) {
	for range count {
		c := sdk.Change{Key: randomKey(random, choices)}
		if random.IntN(100) >= percentDeletes {
			c.Value = fmt.Append(bytes.Repeat([]byte(secret), random.IntN(4)), random.Int(), secret)
		}
		changes = append(changes, c)
	}
	return changes
}

func (r *rig) expectNoSecret() {
	r.Helper()
	for key, value := range r.stored() {
		if strings.Contains(key+value, secret) {
			r.Fatalf("the store has %q under %q", value, key)
		}
	}
}

var errCrash = errors.New("crash")
