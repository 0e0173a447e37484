package raft

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/graftmq/graftmq/sdk"
)

// registers stand for a store's contents: a number for each key, or 0 where there is none.
type registers [24]uint32

type storeState struct {
	epoch, sequence uint64
	data            registers
}

type callKind int

const (
	acquireCall callKind = iota
	commitCall
	readCall
)

// A call is one that succeeded, or a commit whose outcome is unknown. Any other must have had no effect on the data.
type call struct {
	kind callKind
	// storeState has what Acquire or a read returned, or what was committed to the keys in written.
	storeState
	written []int
	unknown bool
}

// storeModel is the contract of sdk.Store. Epochs may skip, since an Acquire that failed can have taken effect.
var storeModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{storeState{}} },
	Step: func(state, input, _ any) (next []any) {
		s, c := state.(storeState), input.(call)
		switch {
		case c.kind == acquireCall && c.epoch > s.epoch && c.sequence == s.sequence:
			return []any{storeState{c.epoch, s.sequence, s.data}}
		case c.kind == readCall && (c.storeState == s || c.epoch < s.epoch):
			return []any{s}
		case c.unknown:
			next = append(next, s)
		}
		if c.kind == commitCall && c.epoch == s.epoch && c.sequence == s.sequence+1 {
			for _, key := range c.written {
				s.data[key] = c.data[key]
			}
			s.sequence++
			next = append(next, s)
		}
		return next
	},
}).ToModel()

type history struct {
	mu    sync.Mutex
	calls []porcupine.Operation
	// clock orders the calls, since many happen at one instant of simulated time.
	clock            int64
	lastCommitBegan  time.Time
	commits, refused int
	epochs           int
	garbled          []string
}

// begin returns what records the call's end.
func (h *history) begin() (end func(call)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	began, at := h.clock, time.Now()
	return func(c call) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.clock++
		h.calls = append(h.calls, porcupine.Operation{Input: c, Call: began, Return: h.clock})
		switch {
		case c.kind == acquireCall:
			h.epochs++
		case c.kind == commitCall && !c.unknown:
			if h.commits++; at.After(h.lastCommitBegan) {
				h.lastCommitBegan = at
			}
		}
	}
}

func (h *history) with(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) hasCommitSince(moment time.Time) (has bool) {
	h.with(func() { has = h.lastCommitBegan.After(moment) })
	return has
}

// isSound may be called once the brokers have stopped.
func (h *history) isSound() bool {
	// A commit of unknown outcome can take effect until a later epoch has begun.
	for i, op := range h.calls {
		if c := op.Input.(call); c.unknown {
			h.calls[i].Return = math.MaxInt64
			for _, later := range h.calls[i:] {
				if l := later.Input.(call); l.kind == acquireCall && l.epoch > c.epoch {
					h.calls[i].Return = later.Return
					break
				}
			}
		}
	}
	return len(h.garbled) == 0 && porcupine.CheckOperations(storeModel, h.calls)
}

// A simBroker uses its store as a broker does, but goes on with its lease for as long as the store lets it.
type simBroker struct {
	member *simMember
	store  sdk.Store
	random *rand.Rand
	lease  sdk.Lease
}

func (b *simBroker) run(ctx context.Context) {
	for owns := false; ctx.Err() == nil; {
		rest := time.Duration(b.random.IntN(120)) * time.Millisecond
		switch choice := b.random.IntN(20); {
		case b.member.asleep.Load() > 0:
		case !owns:
			if owns = b.acquire(ctx) == nil && b.read(ctx) == nil; !owns {
				rest = 200 * time.Millisecond
			}
		case choice == 0:
			owns = b.store.Renew(ctx, b.lease.Epoch) == nil
		case choice < 4:
			owns = b.read(ctx) == nil
		default:
			err := b.commit(ctx)
			owns = err == nil || errors.Is(err, sdk.ErrFull)
		}
		pause(ctx, rest)
	}
}

func (b *simBroker) acquire(ctx context.Context) (err error) {
	end := b.member.sim.history.begin()
	if b.lease, err = b.store.Acquire(ctx); err == nil {
		end(call{kind: acquireCall, storeState: storeState{epoch: b.lease.Epoch, sequence: b.lease.Sequence}})
	}
	return err
}

// valueOf is sometimes long enough for a commit of many pieces.
func valueOf(number uint32) []byte {
	if number == 0 {
		return nil
	}
	repeats := 1 + number%16
	if number%23 == 0 {
		repeats = 1500
	}
	return bytes.Repeat(binary.BigEndian.AppendUint32(nil, number), int(repeats))
}

func (b *simBroker) commit(ctx context.Context) error {
	c := call{kind: commitCall, storeState: storeState{epoch: b.lease.Epoch, sequence: b.lease.Sequence + 1}}
	batch := sdk.Batch{Epoch: c.epoch, Sequence: c.sequence, UseReserve: b.random.IntN(4) == 0}
	if every := b.member.sim.purgeEvery; every > 0 && c.sequence%every == 0 {
		batch.Changes = slices.Clone(purgeRequest)
	}
	for range 1 + b.random.IntN(3) {
		// The high keys change seldom, so that what a snapshot has brought is still read much later.
		key := b.random.IntN(1 + b.random.IntN(len(c.data)))
		if c.data[key] = b.random.Uint32(); b.random.IntN(5) == 0 {
			c.data[key] = 0
		}
		c.written = append(c.written, key)
		batch.Changes = append(batch.Changes, sdk.Change{Key: []byte{byte(key)}, Value: valueOf(c.data[key])})
	}
	return b.submit(ctx, c, batch)
}

func (b *simBroker) commitEmpty(useReserve bool) error {
	c := call{kind: commitCall, storeState: storeState{epoch: b.lease.Epoch, sequence: b.lease.Sequence + 1}}
	return b.submit(context.Background(), c, sdk.Batch{Epoch: c.epoch, Sequence: c.sequence, UseReserve: useReserve})
}

func (b *simBroker) submit(ctx context.Context, c call, batch sdk.Batch) error {
	h := &b.member.sim.history
	end := h.begin()
	err := b.store.Commit(ctx, batch)
	switch {
	case errors.Is(err, sdk.ErrFull):
		h.with(func() { h.refused++ })
		return err
	case errors.Is(err, sdk.ErrFenced):
		return err
	case err == nil:
		b.lease.Sequence++
	}
	c.unknown = err != nil
	end(c)
	return err
}

func (b *simBroker) read(ctx context.Context) (err error) {
	h := &b.member.sim.history
	c, end := call{kind: readCall, storeState: storeState{epoch: b.lease.Epoch}}, h.begin()
	c.sequence, err = b.store.Scan(ctx, sdk.Range{}, func(key, value []byte) error {
		if c.data[key[0]] = binary.BigEndian.Uint32(value); !bytes.Equal(value, valueOf(c.data[key[0]])) {
			h.with(func() { h.garbled = append(h.garbled, fmt.Sprintf("%x = %.40x", key, value)) })
		}
		return nil
	})
	if err == nil {
		end(c)
	}
	return err
}
