package wal

import "github.com/graftmq/graftmq/sdk"

// Acknowledgements put only a few counters. A batch that puts more than this is taken to carry messages.
const acknowledgementBytes = 64 << 10

// appendIfRoom commits r unless that would use space that is held back from a batch like b.
func (e *engine) appendIfRoom(r record, b sdk.Batch, lastTry bool) error {
	e.mu.Lock()
	pending, stalled := weigh(r, len(b.Changes))+e.unwritten+e.view.top.weight, e.stalled
	e.mu.Unlock()
	// Pages may be half empty, so a checkpoint can need twice its weight. The table reuses its free pages
	// but never gives them back, so they must count, or a drained store would stay full.
	shortfall := 2*pending - e.table.freeBytes()
	// The log cannot use those pages, so a quarter of the reserve is always real.
	quarter := e.reserve.target / 4
	keep := max(quarter, e.reserve.target+shortfall)
	write := func() error { return e.append(r, len(b.Changes)) }

	switch {
	case b.UseReserve && valueBytes(b) > acknowledgementBytes:
		// Messages that could be logged but not checkpointed would leave no room to acknowledge them.
		keep = max(quarter, quarter+shortfall)
	case b.UseReserve && lastTry:
		return e.reserve.spend(0, write)
	case b.UseReserve:
		// Half stays for the checkpoint that gives the log's space back.
		return e.reserve.spend(keep/2, write)
	}
	if stalled != nil {
		return stalled
	}
	if err := e.reserve.grow(keep); err != nil {
		return err
	}
	return e.reserve.spend(keep, write)
}

func valueBytes(b sdk.Batch) (total int) {
	for _, c := range b.Changes {
		total += len(c.Value)
	}
	return total
}
