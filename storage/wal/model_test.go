package wal

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func randomChanges(random *rand.Rand) []sdk.Change {
	changes := make([]sdk.Change, random.IntN(24))
	for i := range changes {
		key := numbered(random.IntN(600))
		switch dice := random.IntN(500); {
		case dice < 200:
			changes[i] = del(key)
		case dice == 200:
			changes[i] = put(key, strings.Repeat(fmt.Sprint(random.IntN(10)), largeFrom-1+random.IntN(3)))
		default:
			changes[i] = put(key, strings.Repeat(fmt.Sprint(random.Uint32()), 1+random.IntN(30)))
		}
	}
	return changes
}

func TestAgreesWithAMap(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			f := open(t, dir, tiny)
			for range 700 {
				switch dice := random.IntN(100); {
				case dice < 60:
					f.commit(randomChanges(random)...)
				case dice < 78:
					f.checkGet(numbered(random.IntN(600)), numbered(random.IntN(600)), "a", "z")
				case dice < 97:
					f.checkScan(numbered(random.IntN(600)), numbered(random.IntN(700)), random.IntN(40))
				default:
					if dice == 97 {
						must(t, f.Close())
					} else {
						f.crash()
					}
					before := f
					f = open(t, dir, tiny)
					if want := (sdk.Lease{Epoch: before.lease.Epoch + 1, Sequence: before.lease.Sequence}); f.lease != want {
						t.Fatalf("reopened with %+v, want %+v", f.lease, want)
					}
					f.want = before.want
					f.holds(f.want)
				}
			}
			f.checkpoint()
			f.holds(f.want)
		})
	}
}

func (f *fixture) checkGet(keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		values, err := f.Get(context.Background(), [][]byte{[]byte(key)})
		must(f.t, err)
		if string(values[0]) != f.want[key] {
			f.t.Fatalf("%s is %.40q, want %.40q", key, values[0], f.want[key])
		}
	}
}

func (f *fixture) checkScan(start, end string, limit int) {
	f.t.Helper()
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(f.want)) {
		if key >= start && key < end && (limit == 0 || len(want) < 2*limit) {
			want = append(want, key, f.want[key])
		}
	}
	r := sdk.Range{Start: []byte(start), End: []byte(end), Limit: limit}
	sequence, err := f.Scan(context.Background(), r, func(key, value []byte) error {
		got = append(got, string(key), string(value))
		return nil
	})
	must(f.t, err)
	if sequence != f.lease.Sequence || !slices.Equal(got, want) {
		f.t.Fatalf("scan of %s to %s, limit %d: got %.20q at %d, want %.20q at %d", start, end, limit, got, sequence, want, f.lease.Sequence)
	}
}
