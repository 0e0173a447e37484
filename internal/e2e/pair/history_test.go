//go:build linux

package pair_test

import (
	"fmt"
	"testing"
)

// A history is all that the clients and the database saw of a run.
type history struct {
	// acknowledged lists the messages that the broker accepted.
	acknowledged []message
	// received has what each subscriber got, in order. Every subscriber is due every message.
	received map[string][]message
	// writes are in the order that the database made them.
	writes []write
}

// A message is a publisher's nth.
type message struct{ publisher, n int }

// A write is the grant of an epoch or a commit, by one of the database's server processes.
type write struct {
	Grant          bool
	Epoch, Backend int
}

// findings counts each kind of broken promise.
type findings struct{ lost, twice, outOfOrder, byDeposedOwner int }

// check also describes the first few findings.
func (h history) check() (f findings, examples []string) {
	found := func(count *int, format string, args ...any) {
		if *count++; *count <= 3 {
			examples = append(examples, fmt.Sprintf(format, args...))
		}
	}
	for subscriber, messages := range h.received {
		seen, highest := map[message]bool{}, map[int]int{}
		for _, m := range messages {
			switch {
			case seen[m]:
				found(&f.twice, "%s got %+v twice", subscriber, m)
			case m.n < highest[m.publisher]:
				found(&f.outOfOrder, "%s got %+v after number %d", subscriber, m, highest[m.publisher])
			}
			seen[m], highest[m.publisher] = true, max(m.n, highest[m.publisher])
		}
		for _, m := range h.acknowledged {
			if !seen[m] {
				found(&f.lost, "%s never got %+v", subscriber, m)
			}
		}
	}
	var owner write
	for _, w := range h.writes {
		if w.Grant {
			owner = w
		} else if w.Epoch != owner.Epoch || w.Backend != owner.Backend {
			found(&f.byDeposedOwner, "commit %+v came after grant %+v", w, owner)
		}
	}
	return f, examples
}

func TestCheckerFindsEachBrokenPromise(t *testing.T) {
	one, two, other := message{0, 1}, message{0, 2}, message{1, 1}
	first, second := write{Grant: true, Epoch: 1, Backend: 10}, write{Grant: true, Epoch: 2, Backend: 20}
	for _, c := range []struct {
		received []message
		writes   []write
		want     findings
	}{
		{[]message{one, two, other}, []write{first, {Epoch: 1, Backend: 10}, second, {Epoch: 2, Backend: 20}}, findings{}},
		{[]message{one, other}, nil, findings{lost: 1}},
		{[]message{one, two, other, one}, nil, findings{twice: 1}},
		{[]message{two, other, one}, nil, findings{outOfOrder: 1}},
		{[]message{other, one, two}, []write{first, second, {Epoch: 1, Backend: 10}, {Epoch: 2, Backend: 10}}, findings{byDeposedOwner: 2}},
	} {
		h := history{acknowledged: []message{one, two, other}, received: map[string][]message{"S": c.received}, writes: c.writes}
		if got, examples := h.check(); got != c.want {
			t.Errorf("got %+v, want %+v: %q", got, c.want, examples)
		}
	}
}
