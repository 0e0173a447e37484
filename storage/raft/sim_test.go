package raft

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A sim is a group in a synctest bubble: the real store on simulated disks, network and time, each member with a
// stand-in for its broker.
type sim struct {
	t       *testing.T
	random  *rand.Rand
	network *simNetwork
	members []*simMember
	peers   []string
	history history
	// tune changes the members that start from now on.
	tune func(*config)
	log  lockedLog
	// purgeEvery, unless zero, is how often a commit asks for a purge.
	purgeEvery uint64
}

type simMember struct {
	sim     *sim
	address string
	disk    *simDisk
	// store is nil while the member is down.
	store *store
	// stopBroker returns once the broker has ended. asleep holds it up between two calls.
	stopBroker func()
	asleep     atomic.Int32
}

type lockedLog struct {
	mu sync.Mutex
	bytes.Buffer
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(p)
}

func (l *lockedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.String()
}

// simulate starts no member.
func simulate(t *testing.T, size int, seed uint64, test func(s *sim)) {
	synctest.Test(t, func(t *testing.T) {
		s := &sim{t: t, random: rand.New(rand.NewPCG(seed, 0)), tune: func(*config) {}, network: &simNetwork{
			listeners: map[string]*simListener{}, cuts: map[route]int{}, delays: map[route]time.Duration{}, over: make(chan struct{}),
		}}
		for range size {
			s.peers = append(s.peers, s.newMember().address)
		}
		defer func() {
			for _, m := range s.members {
				m.kill()
			}
			close(s.network.over)
			time.Sleep(time.Minute) // What is still on the network arrives.
			if log := s.log.String(); t.Failed() {
				t.Logf("the end of the members' log:\n%s", log[max(0, len(log)-12<<10):])
			}
		}()
		test(s)
	})
}

func (s *sim) newMember() *simMember {
	m := &simMember{sim: s, address: fmt.Sprint("127.0.0.1:", 7001+len(s.members))}
	m.disk = &simDisk{random: rand.New(rand.NewPCG(s.random.Uint64(), 0)), copy: newSimFiles()}
	s.members = append(s.members, m)
	return m
}

// newStore has limits so small that short runs split commits, read the log from disk and need snapshots.
func (m *simMember) newStore() *store {
	s := m.sim
	c, err := parseSettings(sdk.Environment{
		BrokerName: "QM1", DataDir: "unused", Log: slog.New(slog.NewTextHandler(&s.log, nil)).With("member", m.address),
		Settings: sdk.Settings{"listen": m.address, "peers": strings.Join(s.peers, ",")},
	})
	must(s.t, err)
	c.disk, c.network = m.disk, simHost{s.network, m.address}
	c.pieceBytes, c.logBytes, c.cacheBytes, c.deferBytes = 512, 32<<10, 4<<10, 2<<10
	s.tune(&c)
	m.disk.set(func() { m.disk.off = false })
	return newStore(c)
}

// startStore starts a member without its broker. It leaves the member down if its disk fails.
func (m *simMember) startStore() {
	m.store, m.stopBroker = m.newStore(), func() {}
	if _, err := m.store.Start(context.Background()); err != nil {
		m.store.log.Warn("cannot start", "error", err)
		m.store = nil
	}
}

func (m *simMember) start() {
	if m.store != nil {
		return
	}
	if m.startStore(); m.store == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	b := &simBroker{member: m, store: m.store, random: rand.New(rand.NewPCG(m.sim.random.Uint64(), 0))}
	running.Go(func() { b.run(ctx) })
	m.stopBroker = func() { cancel(); running.Wait() }
}

func (m *simMember) stop() {
	if m.store != nil {
		m.stopBroker()
		must(m.sim.t, m.store.Close())
		m.store = nil
	}
}

// kill gives the member no time to write or say anything more.
func (m *simMember) kill() {
	if m.store != nil {
		m.disk.cutPower()
		m.store.end()
		m.stop()
	}
}

func (m *simMember) wipe() {
	m.kill()
	m.disk.set(func() { m.disk.copy = newSimFiles() })
}

// look calls f with the member's node locked, if it has one.
func (m *simMember) look(f func(n *node)) {
	if m.store == nil {
		return
	}
	if n := m.store.node.Load(); n != nil {
		_ = n.do(func() error { f(n); return nil })
	}
}

func (s *sim) startAll() {
	for _, i := range s.random.Perm(len(s.members)) {
		s.members[i].start()
	}
}

// owner is the member with the latest epoch, or any if there is none.
func (s *sim) owner() *simMember {
	owner, latest := s.members[0], uint64(0)
	for _, m := range s.members {
		m.look(func(n *node) {
			if n.owns() && n.granted > latest {
				owner, latest = m, n.granted
			}
		})
	}
	return owner
}

func (s *sim) others(than ...*simMember) []*simMember {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *simMember) bool { return slices.Contains(than, m) })
}

// isWhole reports that every member is up and sound, and knows all as voters.
func (s *sim) isWhole() bool {
	var ids []uint64
	var rosters []roster
	for _, m := range s.members {
		sound := false
		m.disk.set(func() { sound = !m.disk.copy.damaged })
		m.look(func(n *node) {
			if sound {
				ids, rosters = append(ids, n.id), append(rosters, n.replica.roster)
			}
		})
	}
	slices.Sort(ids)
	return len(ids) == len(s.members) && !slices.ContainsFunc(rosters, func(r roster) bool {
		return !slices.Equal(slices.Sorted(slices.Values(r.voters())), ids)
	})
}

// within reports whether condition comes to hold.
func within(limit time.Duration, condition func() bool) bool {
	for started := time.Now(); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Since(started) > limit {
			return false
		}
	}
	return true
}

func (s *sim) await(what string, condition func() bool) {
	s.t.Helper()
	if !within(2*time.Minute, condition) {
		s.t.Fatalf("timed out waiting until %s", what)
	}
}

// awaitCommit returns how long it took until a commit that began from now on was acknowledged.
func (s *sim) awaitCommit() time.Duration {
	s.t.Helper()
	started := time.Now()
	s.await("a commit is acknowledged", func() bool { return s.history.hasCommitSince(started) })
	return time.Since(started)
}

func (s *sim) settle() {
	s.t.Helper()
	s.await("the group is whole", func() bool { s.startAll(); return s.isWhole() })
	s.awaitCommit()
}

// cut blocks what is sent from some members to others, until its result is called.
func (s *sim) cut(from, to []*simMember) (heal func()) {
	change := func(by int) {
		s.network.set(func() {
			for _, a := range from {
				for _, b := range to {
					s.network.cuts[route{a.address, b.address}] += by
				}
			}
		})
	}
	change(1)
	return func() { change(-1) }
}

func (s *sim) isolate(side ...*simMember) (heal func()) {
	return both(s.cut(side, s.others(side...)), s.cut(s.others(side...), side))
}

func both(first, second func()) func() { return func() { first(); second() } }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
