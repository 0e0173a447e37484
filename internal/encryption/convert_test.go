package encryption

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

func identity(version int, name string) sdk.Change {
	return sdk.Change{Key: format.KindIdentity.Key(), Value: format.JSON(format.Identity{Format: version, Name: name})}
}

// newFullRig has records for several pages, of which one ends by its bytes.
func newFullRig(t *testing.T, key *Key, records int) *rig {
	r := newRig(t, key)
	r.commit(append(randomChanges(rand.New(rand.NewPCG(3, 4)), records, 1_000_000, 0), identity(format.Version, "QM1"))...)
	if records > pageRecords {
		r.commit(put("mlarge", strings.Repeat(secret, pageBytes/len(secret))))
	}
	return r
}

// expectRefusal also checks that nothing is committed.
func (r *rig) expectRefusal(keys Keys, words string) {
	r.Helper()
	onCommit := r.inner.onCommit
	defer func() { r.inner.onCommit = onCommit }()
	r.inner.onCommit = func(sdk.Batch, func() error) error { return errors.New("it has committed") }
	if err := r.open(keys); err == nil || !strings.Contains(err.Error(), words) || !IsRefusal(err) && !errors.Is(err, sdk.ErrDamaged) {
		r.Fatalf("got %v, want a refusal with %q", err, words)
	}
}

// TestConversionSurvivesAFailureAtEachCommit fails every commit twice: once before it is applied, and once after.
func TestConversionSurvivesAFailureAtEachCommit(t *testing.T) {
	t.Parallel()
	for name, old := range map[string]*Key{"encrypting": nil, "rotating": NewKey()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, keys := newFullRig(t, old, pageRecords+500), Keys{Current: NewKey(), Previous: old}
			before, commits, purged := r.stored(), 0, false
			for ; !purged; commits++ {
				r.inner.onCommit = func(sdk.Batch, func() error) error { return errCrash }
				if err := r.open(keys); !errors.Is(err, errCrash) || IsRefusal(err) {
					t.Fatalf("before commit %d: %v", commits, err)
				}
				r.inner.onCommit = func(b sdk.Batch, apply func() error) error {
					purged = b.Purges()
					return errors.Join(apply(), errCrash)
				}
				if err := r.open(keys); !errors.Is(err, errCrash) {
					t.Fatalf("after commit %d: %v", commits, err)
				}
				r.expectReadable(keys)
				r.expectRefusal(Keys{Current: NewKey(), Previous: old}, keys.Current.id)
				if !purged {
					r.expectRefusal(Keys{Current: NewKey(), Previous: keys.Current}, keys.Current.id)
				}
				if old != nil && !purged {
					r.expectRefusal(Keys{Current: keys.Current}, "unfinished")
					r.expectRefusal(Keys{Current: old, Previous: keys.Current}, "unfinished")
				}
			}
			if r.inner.onCommit = nil; commits < 4 {
				t.Fatalf("it took only %d commits", commits)
			}
			r.check(r.open(Keys{Current: keys.Current}))
			r.commit(put("rnew", secret))
			r.expectWhole()
			r.expectNoSecret()
			for key := range r.stored() {
				if before[key] != "" && key != noticeKey && key != HeaderKey {
					t.Fatalf("the old key %q is left", key)
				}
			}
		})
	}
}

func TestKeysRotateAgainAndAgain(t *testing.T) {
	first := NewKey()
	r := newFullRig(t, first, 200)
	for _, next := range []*Key{NewKey(), first, first, NewKey()} {
		r.check(r.open(Keys{Current: next, Previous: r.keys.Current}))
		r.expectWhole()
	}
	r.expectRefusal(Keys{Current: first}, "but storage.encryption.key_file has key "+first.id)
}

func TestNoConversionStartsThatCouldNotEnd(t *testing.T) {
	old, next := NewKey(), NewKey()
	for words, spoil := range map[string]func(r *rig){
		"belongs to broker QM2":           func(r *rig) { r.commit(identity(format.Version, "QM2")) },
		"use a newer one":                 func(r *rig) { r.commit(identity(format.Version+1, "QM1")) },
		"encryption is in format 2":       func(r *rig) { r.tamper(put(HeaderKey, `{"Format":2}`)) },
		"has been migrated":               func(r *rig) { r.tamper(put(format.BarKey, "the store has been migrated")) },
		"cannot be decrypted":             func(r *rig) { r.tamper(put(r.storedKey("m1"), strings.Repeat("damage", 10))) },
		"not as the broker wrote it":      func(r *rig) { r.tamper(put("Oplanted", "a user")) },
		"lacks the record that names its": func(r *rig) { r.tamper(put(HeaderKey, "")) },
	} {
		r := newFullRig(t, old, 100)
		spoil(r)
		r.expectRefusal(Keys{Current: next, Previous: old}, words)
	}

	r := newFullRig(t, nil, 100)
	before := r.stored()
	r.inner.onCommit = func(b sdk.Batch, apply func() error) error {
		if b.Headroom > 0 {
			return sdk.ErrFull
		}
		return apply()
	}
	if err := r.open(Keys{Current: next}); !IsRefusal(err) || !errors.Is(err, sdk.ErrFull) || !maps.Equal(r.stored(), before) {
		t.Errorf("a full store gave %v", err)
	}
}

func TestAToolFindsDamageAndReadsTheRest(t *testing.T) {
	key := NewKey()
	for _, c := range []struct {
		lost, flaw string
		isHeader   bool
	}{
		{lost: "rtopic 7", flaw: "index"},
		{lost: string(nodeKey(rootNumber)), flaw: "index"},
		{lost: string(nodeKey(2)), flaw: "index"},
		{isHeader: true, flaw: "names its key"},
	} {
		r := newRig(t, key)
		for i := range 200 {
			r.commit(put(fmt.Sprint("rtopic ", i), "value"))
		}
		if delete(r.want, c.lost); c.isHeader {
			r.tamper(put(HeaderKey, ""))
		} else {
			r.tamper(put(r.storedKey(c.lost), ""))
		}
		var flaws []error
		got, err := collect(r.keys.Decrypted(ReaderOf(t.Context(), r.inner), func(damage error) { flaws = append(flaws, damage) }))
		if err != nil || !maps.Equal(got, r.want) || len(flaws) != 1 || !strings.Contains(flaws[0].Error(), c.flaw) {
			t.Errorf("%+v: %d records, with %v: %v", c, len(got), flaws, err)
		}
		for _, wrong := range []Keys{{}, {Current: NewKey()}} {
			if _, err := collect(wrong.Decrypted(ReaderOf(t.Context(), r.inner), func(error) {})); !errors.Is(err, ErrKey) {
				t.Errorf("%+v: keys %v gave %v", c, wrong, err)
			}
		}
	}
}
