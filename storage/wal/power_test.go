package wal

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestPowerCutLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	commits := 16
	if *long {
		commits = 300
	}
	p := newPlatter(t)
	f := open(t, p.dir, p.watch)
	after, states, tried := t.TempDir(), []map[string]string{{}}, 0
	for i := range commits + 1 {
		if i < commits {
			f.commit(put(numbered(i), strings.Repeat(fmt.Sprint(i%10), 200+i*733%2500)), del(numbered(i-10)))
			states = append(states, maps.Clone(f.want))
		} else {
			must(t, f.Close())
		}
		for _, cut := range p.acknowledge() {
			cut.files.restore(t, after)
			survivor := open(t, after, unsynced)
			if survivor.lease.Sequence-cut.acknowledged > 1 {
				t.Fatalf("commit %d was acknowledged, and the store has %d", cut.acknowledged, survivor.lease.Sequence)
			}
			survivor.holds(states[survivor.lease.Sequence])
			must(t, survivor.Close())
			tried++
		}
		if i < commits {
			f.engine.checkpointer.Wait()
		}
	}
	if _, early := imageOf(t, p.dir)[segmentPath(logName, 1)]; early {
		t.Fatal("the run must cross checkpoints")
	}
	t.Logf("survived %d power cuts", tried)
}
