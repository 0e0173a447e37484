package raft

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

var (
	faultCount = flag.Int("faults", 25, "how many faults TestFaults causes in each group")
	faultSeed  = flag.Uint64("seed", 1, "what decides the faults and the commits; timeouts and scheduling still vary")
)

// A fault returns what ends it, or nil if it cannot be caused now.
type fault struct {
	name  string
	cause func(s *sim, m *simMember) (end func())
}

var (
	killOne = fault{"kill", func(_ *sim, m *simMember) func() { m.kill(); return m.start }}
	// Unlike a kill, this leaves nobody to refuse connections.
	cutPower = fault{"cut the power", func(s *sim, m *simMember) func() {
		heal := s.isolate(m)
		m.kill()
		return both(heal, m.start)
	}}
	cutAllPower = fault{"cut the power of all", func(s *sim, _ *simMember) func() {
		for _, m := range s.members {
			m.disk.cutPower()
		}
		for _, m := range s.members {
			m.kill()
		}
		return s.startAll
	}}
	freezeBroker = fault{"freeze the broker", func(_ *sim, m *simMember) func() {
		m.asleep.Add(1)
		return func() { m.asleep.Add(-1) }
	}}
)

var faults = []fault{
	killOne, cutPower, cutAllPower, freezeBroker,
	{"stop", func(_ *sim, m *simMember) func() { m.stop(); return m.start }},
	{"isolate", func(s *sim, m *simMember) func() { return s.isolate(m) }},
	{"split", func(s *sim, m *simMember) func() { return s.isolate(m, s.pick(s.others(m))) }},
	{"mute", func(s *sim, m *simMember) func() { return s.cut([]*simMember{m}, s.others(m)) }},
	{"deafen", func(s *sim, m *simMember) func() { return s.cut(s.others(m), []*simMember{m}) }},
	{"cut one link", func(s *sim, m *simMember) func() { return s.cut([]*simMember{m}, []*simMember{s.pick(s.others(m))}) }},
	{"delay", func(s *sim, m *simMember) func() {
		for _, other := range s.others(m) {
			delay := time.Duration(s.random.IntN(900)) * time.Millisecond
			s.network.set(func() { s.network.delays[route{m.address, other.address}] = delay })
		}
		return func() { s.network.set(func() { clear(s.network.delays) }) }
	}},
	{"slow the disk", func(s *sim, m *simMember) func() {
		slowness := time.Duration(s.random.IntN(5000)) * time.Millisecond
		m.disk.set(func() { m.disk.slowness = slowness })
		return func() { m.disk.set(func() { m.disk.slowness = 0 }) }
	}},
	{"fill the disk", func(s *sim, m *simMember) func() {
		brimming := s.random.IntN(2) == 0
		m.disk.set(func() { m.disk.full, m.disk.brimming = true, brimming })
		return func() { m.disk.set(func() { m.disk.full, m.disk.brimming = false, false }) }
	}},
	{"fail a write", func(_ *sim, m *simMember) func() {
		m.disk.set(func() { m.disk.failNext = true })
		return func() {}
	}},
	{"hand over", func(s *sim, _ *simMember) func() {
		if owner := s.owner(); owner.store != nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_, _ = owner.store.Administer(ctx, sdk.GroupChange{Action: sdk.HandOver}) // Other faults may prevent it.
		}
		return func() {}
	}},
	// No group outlives the loss of a majority's disks, so these two wait for it to be whole.
	{"wipe", func(s *sim, m *simMember) func() {
		if !s.isWhole() {
			return nil
		}
		if m.wipe(); len(s.members) == 5 {
			s.pick(s.others(m)).wipe()
		}
		return s.startAll
	}},
	{"damage", func(s *sim, m *simMember) func() {
		if !s.isWhole() {
			return nil
		}
		m.disk.set(func() { m.disk.copy.damaged = true })
		return both(m.kill, m.start)
	}},
}

func (s *sim) pick(among []*simMember) *simMember { return among[s.random.IntN(len(among))] }

// torment causes faults, of which up to three overlap, half of them to the owner. It returns how many of each.
func (s *sim) torment(among []fault, count int) map[string]int {
	caused := map[string]int{}
	var ends []func()
	endDownTo := func(keep int) {
		for len(ends) > keep {
			i := s.random.IntN(len(ends))
			ends[i]()
			ends = slices.Delete(ends, i, i+1)
		}
	}
	for count > 0 {
		f, victim := among[s.random.IntN(len(among))], s.pick(s.members)
		if s.random.IntN(2) == 0 {
			victim = s.owner()
		}
		fmt.Fprintf(&s.log, "%s: %s %s\n", time.Now().Format(time.TimeOnly), f.name, victim.address)
		if end := f.cause(s, victim); end != nil {
			caused[f.name]++
			ends, count = append(ends, end), count-1
		}
		time.Sleep(time.Duration(s.random.IntN(1+s.random.IntN(7000))) * time.Millisecond)
		if endDownTo(s.random.IntN(3)); len(ends) == 0 && s.random.IntN(2) == 0 {
			within(10*time.Second, func() bool { s.startAll(); return s.isWhole() })
			time.Sleep(500 * time.Millisecond)
		}
	}
	endDownTo(0)
	return caused
}

// check stops the brokers, and then checks their history, and that every member has the same data.
func (s *sim) check() {
	s.t.Helper()
	s.settle()
	for _, m := range s.members {
		m.stopBroker()
	}
	if !s.history.isSound() {
		s.t.Fatalf("the history breaks the store's contract; garbled values: %q", s.history.garbled)
	}
	s.await("all members have the same data", func() bool {
		var copies []map[string]string
		for _, m := range s.members {
			data := map[string]string{}
			if n := m.store.node.Load(); n != nil {
				_, _ = n.flush(context.Background()) // If it fails, the copies differ.
			}
			m.disk.set(func() {
				m.disk.copy.synced.Scan(func(key string, value []byte) bool {
					if key[0] == dataPrefix {
						data[key] = string(value)
					}
					return true
				})
			})
			copies = append(copies, data)
		}
		return !slices.ContainsFunc(copies, func(data map[string]string) bool { return len(data) == 0 || !maps.Equal(data, copies[0]) })
	})
}

func TestFaults(t *testing.T) {
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " members"), func(t *testing.T) {
			simulate(t, size, *faultSeed+uint64(size)<<32, func(s *sim) {
				s.settle()
				caused := s.torment(faults, *faultCount)
				s.check()
				snapshots, rebuilt := 0, 0
				for _, m := range s.members {
					m.disk.set(func() { snapshots, rebuilt = snapshots+m.disk.promotions, rebuilt+m.disk.setAsides })
				}
				t.Logf("seed %d: %d faults, %d epochs, %d commits, %d refused as full, %d snapshots, %d damaged copies replaced: %v",
					*faultSeed, *faultCount, s.history.epochs, s.history.commits, s.history.refused, snapshots, rebuilt, caused)
			})
		})
	}
}

// A purge cuts the log short under the members that lag.
func TestFaultsWithPurges(t *testing.T) {
	simulate(t, 3, *faultSeed, func(s *sim) {
		s.purgeEvery = 20
		s.settle()
		s.torment(faults, *faultCount)
		s.check()
	})
}

// expectObjection repeats a fault until the checker objects.
func (s *sim) expectObjection(f fault) {
	s.settle()
	for range 40 {
		s.torment([]fault{f}, 3)
		time.Sleep(2 * time.Second)
		for _, m := range s.members {
			m.stop()
		}
		if !s.history.isSound() {
			return
		}
		s.startAll()
	}
	s.t.Fatal("the checker has found nothing")
}

func TestCheckerObjectsWithoutTheSync(t *testing.T) {
	simulate(t, 3, *faultSeed, func(s *sim) {
		s.settle()
		for _, m := range s.members {
			m.disk.set(func() { m.disk.lying = true })
		}
		s.expectObjection(cutAllPower)
	})
}

func TestCheckerObjectsWithoutTheFence(t *testing.T) {
	for _, fenced := range []bool{true, false} {
		simulate(t, 3, *faultSeed, func(s *sim) {
			if !fenced {
				s.tune = func(c *config) { c.mayWrite = func(position, command) bool { return true } }
			}
			s.settle()
			var brokers []*simBroker
			for _, m := range s.members {
				m.stopBroker()
				brokers = append(brokers, &simBroker{member: m, store: m.store})
			}
			for _, b := range brokers[:2] {
				s.await("a member takes over", func() bool { return b.acquire(context.Background()) == nil })
			}
			// The successor has committed nothing, so the deposed owner's sequence number still fits.
			if err := brokers[0].commitEmpty(false); s.history.isSound() != fenced {
				t.Errorf("with the fence %t, the deposed owner's commit gave %v, and the checker misjudged that", fenced, err)
			}
		})
	}
}
