package wal

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	tidwall "github.com/tidwall/wal"
	bolt "go.etcd.io/bbolt"
)

const sectorBytes = 512

// A platter is what is sure to outlast a power cut: each file as of its last sync, if its folder's last sync had it.
// Just before each sync, it notes what a cut at that moment could leave.
type platter struct {
	t      testing.TB
	dir    string
	random *rand.Rand

	mu       sync.Mutex
	contents image
	listed   map[string]bool
	// acknowledged is the last commit that the store has confirmed.
	acknowledged uint64
	cuts         []powerCut
}

type powerCut struct {
	files        image
	acknowledged uint64
}

func (p *platter) watch(c *config) {
	p.contents, p.listed = imageOf(p.t, p.dir), map[string]bool{}
	for name := range p.contents {
		p.listed[name] = true
	}
	unsynced(c)
	commit := c.disk.commit
	c.disk.sync = func(f *os.File) error { return p.sync(f.Name()) }
	c.disk.append = p.append
	c.disk.commit = func(tx *bolt.Tx) error {
		path := tx.DB().Path()
		return errors.Join(commit(tx), p.sync(path))
	}
}

// append allows for the one sync that tidwall/wal does by itself: of a full segment, before it creates the next.
func (p *platter) append(log *tidwall.Log, sequence uint64, data []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := log.Write(sequence, data); err != nil {
		return err
	}
	segments, err := listSegments(filepath.Join(p.dir, logName))
	if err != nil || segments[len(segments)-1] <= sequence {
		return err
	}
	name := segmentPath(logName, segments[len(segments)-2])
	full, err := os.ReadFile(filepath.Join(p.dir, name))
	p.contents[name] = string(full)
	return err
}

func (p *platter) sync(path string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	cached := imageOf(p.t, p.dir)
	p.cuts = append(p.cuts, powerCut{p.cut(cached, 0), p.acknowledged}, powerCut{p.cut(cached, p.random.Float64()), p.acknowledged})
	name, err := filepath.Rel(p.dir, path)
	if data, isFile := cached[name]; isFile {
		p.contents[name] = data
		return err
	}
	maps.DeleteFunc(p.listed, func(file string, _ bool) bool { return filepath.Dir(file) == name })
	for file := range cached {
		if filepath.Dir(file) == name {
			p.listed[file] = true
		}
	}
	return err
}

// cut lets each name, length and sector that was not synced reach the disk with the given chance.
func (p *platter) cut(cached image, chance float64) image {
	reached := func() bool { return p.random.Float64() < chance }
	files, names := image{}, maps.Clone(p.contents)
	maps.Copy(names, cached)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		now, exists := cached[name]
		survives := p.listed[name]
		if reached() {
			survives = exists
		}
		if !survives {
			continue
		}
		data := []byte(p.contents[name])
		if exists && reached() {
			data = append(data, make([]byte, max(0, len(now)-len(data)))...)[:len(now)]
		}
		for at := 0; at < min(len(data), len(now)); at += sectorBytes {
			if reached() {
				copy(data[at:], now[at:min(at+sectorBytes, len(now))])
			}
		}
		files[name] = string(data)
	}
	return files
}

func (p *platter) acknowledge(sequence uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acknowledged = sequence
}

func TestPowerCutLosesNothingAcknowledged(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("folders are not synced on Windows")
	}
	t.Parallel()
	commits := 24
	if *long {
		commits = 3000
	}
	p := &platter{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(3, 3))}
	must(t, open(t, p.dir).Close())
	f := open(t, p.dir, tiny, p.watch, func(c *config) { c.checkpointAt, c.transactionSize = 8<<10, pageSize+4<<10 })
	after, states, tried := t.TempDir(), []map[string]string{{}}, 0
	for i := range commits + 1 {
		if i < commits {
			f.commit(put(numbered(i), strings.Repeat(fmt.Sprint(i%10), 200+i*733%2500)), del(numbered(i-10)))
			p.acknowledge(f.lease.Sequence)
			f.engine.checkpointer.Wait()
			states = append(states, maps.Clone(f.want))
		} else {
			must(t, f.Close())
		}
		for _, cut := range p.cuts {
			cut.files.restore(t, after)
			survivor := open(t, after, unsynced)
			if survivor.lease.Sequence-cut.acknowledged > 1 {
				t.Fatalf("commit %d was acknowledged, and the store has %d", cut.acknowledged, survivor.lease.Sequence)
			}
			survivor.holds(states[survivor.lease.Sequence])
			must(t, survivor.Close())
			tried++
		}
		p.cuts = nil
	}
	if _, early := imageOf(t, p.dir)[segmentPath(logName, 1)]; early {
		t.Fatal("the run must cross checkpoints")
	}
	t.Logf("survived %d power cuts", tried)
}
