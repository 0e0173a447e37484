package wal

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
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
	// syncFails, if set, picks the syncs that fail. Linux then drops the data and goes on showing it, so the sectors in
	// dropped reach the disk only if they are written again.
	syncFails func() bool
	dropped   map[sector]string
	// acknowledged counts the steps that the test has had confirmed.
	acknowledged uint64
	cuts         []powerCut
}

type sector struct {
	file string
	at   int
}

type powerCut struct {
	files        image
	acknowledged uint64
}

// newPlatter starts with an empty store.
func newPlatter(t *testing.T) *platter {
	if runtime.GOOS == "windows" {
		t.Skip("folders are not synced on Windows")
	}
	p := &platter{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(3, 3)), listed: map[string]bool{}, dropped: map[sector]string{}}
	must(t, open(t, p.dir, unsynced).Close())
	p.contents = imageOf(t, p.dir)
	for name := range p.contents {
		p.listed[name] = true
	}
	return p
}

func (p *platter) watch(c *config) {
	tiny(c)
	c.checkpointAt, c.transactionSize = 8<<10, pageSize+4<<10
	unsynced(c)
	commit := c.disk.commit
	c.disk.sync = func(f *os.File) error { return p.sync(f.Name(), p.syncFails != nil && p.syncFails()) }
	c.disk.append, c.disk.writeAt = p.append, p.writeAt
	c.disk.commit = func(tx *bolt.Tx) error {
		path := tx.DB().Path()
		return errors.Join(commit(tx), p.sync(path, false))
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
	p.contents[name] = p.withoutDropped(name, string(full))
	return err
}

func (p *platter) writeAt(f *os.File, data []byte, at int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, err := filepath.Rel(p.dir, f.Name())
	for from := int(at) / sectorBytes * sectorBytes; from < int(at)+len(data); from += sectorBytes {
		delete(p.dropped, sector{name, from})
	}
	return errors.Join(err, writeAt(f, data, at))
}

func sectorOf(data string, at int) string {
	return data[min(at, len(data)):min(at+sectorBytes, len(data))]
}

func (p *platter) sync(path string, fails bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	cached := imageOf(p.t, p.dir)
	p.cuts = append(p.cuts, powerCut{p.cut(cached, 0), p.acknowledged}, powerCut{p.cut(cached, p.random.Float64()), p.acknowledged})
	name, err := filepath.Rel(p.dir, path)
	data, isFile := cached[name]
	switch {
	case fails:
		for at := 0; at < len(data); at += sectorBytes {
			if sectorOf(data, at) != sectorOf(p.contents[name], at) {
				p.dropped[sector{name, at}] = sectorOf(data, at)
			}
		}
		return syscall.EIO
	case isFile:
		p.contents[name] = p.withoutDropped(name, data)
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

// withoutDropped returns what a sync makes of a file's cached data.
func (p *platter) withoutDropped(name, cached string) string {
	data := []byte(cached)
	for s, was := range p.dropped {
		if s.file == name && sectorOf(cached, s.at) == was {
			clear(data[s.at : s.at+len(was)])
			copy(data[s.at:], sectorOf(p.contents[name], s.at))
		}
	}
	return string(data)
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

// acknowledge counts a step as confirmed, and hands over the cuts so far.
func (p *platter) acknowledge() (cuts []powerCut) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acknowledged++
	cuts, p.cuts = p.cuts, nil
	return cuts
}
