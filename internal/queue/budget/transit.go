package budget

import "github.com/graftmq/graftmq/sdk"

// A delivery takes memory in a transport until that has written it. A session that reports what it has finished with is given
// more only within a window, which is a part of what the others leave free. So stalled sessions share one budget, and one that
// keeps up always has [sdk.MinTransitWindow].

const maxTransitWindow = 3 << 20

// Transit is the deliveries that a session has been given, and has not finished with.
type Transit struct {
	// reported is set once the session has shown that it reports.
	reported bool
	// sizes are those of the deliveries, from first on, and bytes their sum.
	sizes []int32
	first int
	bytes int
}

// Full reports that the session should be given no more.
func (t *Transit) Full(b *Budget) bool {
	return t.bytes >= sdk.MinTransitWindow && t.bytes >= min(maxTransitWindow, (b.Volatile.Limit/2-b.InTransit)/8)
}

// Add counts a delivery. It is given what the delivery's entry takes, which shows whether its headers are worth measuring.
func (t *Transit) Add(b *Budget, m *sdk.Message, entryBytes int) {
	const smallHeaders = 2 << 10
	if !t.reported {
		return
	}
	size := len(m.Body) + sdk.TransitOverhead
	if entryBytes-len(m.Body) > smallHeaders {
		size = m.Size() + sdk.TransitOverhead
	}
	t.sizes = append(t.sizes, int32(size))
	t.bytes += size
	b.InTransit += size
}

// Finish discounts the n oldest deliveries.
func (t *Transit) Finish(b *Budget, n int) {
	t.reported = true
	end, bytes := t.first+min(max(n, 0), len(t.sizes)-t.first), 0
	for _, size := range t.sizes[t.first:end] {
		bytes += int(size)
	}
	if t.first = end; t.first > len(t.sizes)/2 {
		t.sizes, t.first = t.sizes[:copy(t.sizes, t.sizes[end:])], 0
	}
	t.bytes -= bytes
	b.InTransit -= bytes
}
