package wal

import (
	"bytes"
	"context"
	"slices"

	"github.com/graftmq/graftmq/sdk"
)

// A scan copies this much at a time, and visits it with no lock held.
const (
	chunkKeys  = 512
	chunkBytes = 1 << 20
)

// lentBytes is how much is read before any is passed on. That much stays in the processor's cache.
const lentBytes = 128 << 10

// A snapshot is the whole store as of one commit. What it hands out is as a rule copied, since a slice
// would keep a whole page or commit in memory.
type snapshot struct {
	view
	*reader
}

func (e *engine) snapshot() (snapshot, error) {
	for {
		v := e.readable()
		r, err := e.table.read()
		if err != nil {
			return snapshot{}, err
		}
		// Only after another freeze can the table hold a commit later than the view's.
		if e.current().freezes == v.freezes {
			return snapshot{v, r}, nil
		}
		r.release()
	}
}

func (s snapshot) get(keys [][]byte) ([][]byte, error) {
	all := make([][]byte, 0, len(keys))
	err := s.lend(keys, func(values [][]byte, logged []bool) error {
		for i, value := range values {
			if logged[i] && len(value) >= directFrom {
				all = append(all, slices.Clip(value)) // It is much of its commit, which never changes.
			} else {
				all = append(all, bytes.Clone(value))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// lend gives use the values of keys, some at a time and with no lock held, and says which of them lie in the log's commits.
// The others lie in pages, whose memory is then used again.
func (s snapshot) lend(keys [][]byte, use func(values [][]byte, logged []bool) error) error {
	values, logged := make([][]byte, 0, min(len(keys), chunkKeys)), make([]bool, 0, min(len(keys), chunkKeys))
	top, frozen := s.top.finder(), s.frozen.finder()
	s.version.recycles = true
	defer func() { s.version.recycles = false }() // A scan may follow, which would pile its leaves up.
	for len(keys) > 0 {
		err := s.use(func() (err error) {
			for size := 0; len(values) < min(len(keys), chunkKeys) && size < lentBytes; {
				key := keys[len(values)]
				value, found := top.find(key)
				if !found {
					value, found = frozen.find(key)
				}
				if !found {
					if value, err = s.lookUp(key); err != nil {
						return err
					}
				}
				if len(value) == 0 {
					value = nil
				}
				values, logged, size = append(values, value), append(logged, found), size+len(value)
			}
			return nil
		})
		if err == nil {
			err = use(values, logged)
		}
		if s.recycleLeaves(); err != nil {
			return err
		}
		keys, values, logged = keys[len(values):], values[:0], logged[:0]
	}
	return nil
}

func (s snapshot) scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) error {
	m := merge{Range: r, top: s.top.seek(r.Start), frozen: s.frozen.seek(r.Start), table: s.reader}
	if err := s.use(func() error { return s.seek(r.Start) }); err != nil {
		return err
	}
	for !m.done {
		if err := ctx.Err(); err != nil {
			return err
		}
		// What was read before any damage is sound, and is visited first.
		readErr := s.use(m.fill)
		if m.done {
			s.release()
		}
		for _, c := range m.chunk {
			if err := visit(c.Key, c.Value); err != nil {
				return err
			}
		}
		if readErr != nil {
			return readErr
		}
		m.chunk = m.chunk[:0]
	}
	return nil
}

// A merge walks a snapshot's three layers together. Where they share a key, the newest decides.
type merge struct {
	sdk.Range
	top, frozen *overlayCursor
	table       *reader

	chunk []sdk.Change
	found int
	done  bool
}

func (m *merge) fill() (err error) {
	for size := 0; size < chunkBytes && len(m.chunk) < chunkKeys; {
		key := lowest(m.top.Key, lowest(m.frozen.Key, m.table.entries.key))
		if key == nil || len(m.End) > 0 && bytes.Compare(key, m.End) >= 0 {
			m.done = true
			return nil
		}
		var value []byte
		switch {
		case bytes.Equal(key, m.top.Key):
			value = m.top.Value
		case bytes.Equal(key, m.frozen.Key):
			value = m.frozen.Value
		default:
			if value, err = m.table.value(); err != nil {
				return err
			}
		}
		if len(value) > 0 {
			m.chunk = append(m.chunk, sdk.Change{Key: bytes.Clone(key), Value: bytes.Clone(value)})
			size += len(value)
			if m.found++; m.found == m.Limit {
				m.done = true
				return nil
			}
		}
		if err := m.pass(key); err != nil {
			return err
		}
	}
	return nil
}

func (m *merge) pass(key []byte) error {
	if bytes.Equal(key, m.top.Key) {
		m.top.next()
	}
	if bytes.Equal(key, m.frozen.Key) {
		m.frozen.next()
	}
	if bytes.Equal(key, m.table.entries.key) {
		return m.table.entries.next()
	}
	return nil
}

// lowest returns the lower key, where nil is past the end.
func lowest(a, b []byte) []byte {
	if a == nil || b != nil && bytes.Compare(b, a) < 0 {
		return b
	}
	return a
}
