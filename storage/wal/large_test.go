package wal

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func TestARecordThatFillsASegmentIsWrittenDirectlyOrNotAtAll(t *testing.T) {
	full := false
	f := open(t, t.TempDir(), func(c *config) {
		c.disk.writeAt = func(file *os.File, data []byte, at int64) error {
			if full && len(data) >= directFrom {
				return errors.Join(writeAt(file, data[:len(data)/2], at), &os.PathError{Err: noSpaceErrors[0]})
			}
			return writeAt(file, data, at)
		}
	})
	large := strings.Repeat("x", directFrom)
	f.commit(put("before", "1"))
	full = true
	if err := f.try(false, put("refused", large)); !errors.Is(err, sdk.ErrFull) {
		t.Fatalf("got %v, want a full store", err)
	}
	full = false
	f.commit(put("between", "2"))
	f.commit(put("large", large))
	f.commit(put("after", "3"))
	f.commit(put("last", large))
	f.crash()
	open(t, f.dir).holds(map[string]string{"before": "1", "between": "2", "large": large, "after": "3", "last": large})
}

func TestAHugeValueIsKeptWithoutACopy(t *testing.T) {
	f := open(t, t.TempDir(), func(c *config) { c.checkpointAt = directFrom })
	commit := func(changes ...sdk.Change) {
		must(t, f.Commit(t.Context(), sdk.Batch{Epoch: f.lease.Epoch, Sequence: f.lease.Sequence + 1, Changes: changes, Keepable: true}))
		f.lease.Sequence++
		f.expect(changes...)
	}
	huge := put("huge", strings.Repeat("x", directFrom))
	commit(put("gone", "1"), put("huge", "2"))
	commit(put("before", "3"), huge, del("gone"), put("twice", "4"), put("twice", "5"))
	if kept, _ := f.engine.readable().top.finder().find(huge.Key); &kept[0] != &huge.Value[0] {
		t.Error("the value was copied")
	}
	commit(put("before", "6"))
	f.holds(f.want)
	commit(put("last", strings.Repeat("y", directFrom)))
	f.crash()
	open(t, f.dir).holds(f.want)
}
