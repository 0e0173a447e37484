package core

import (
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A budget divides the broker's memory, and slows senders until there is room.
type budget struct {
	// volatile is what queues hold that is not on disk, a message counting once however many copies it has.
	volatile allowance
	// cached is what queues hold that could be read back from the store, counted in the same way.
	cached   allowance
	retained allowance

	idleTopicLimit int
	// room is closed when a slowed sender should look again. It is nil while nobody waits.
	room chan struct{}
}

type allowance struct{ used, limit int }

func (a allowance) free() int { return max(a.limit-a.used, 0) }

// countCopies adds one to a message's copies or takes one away. Its size is charged from the first to the last.
func (a *allowance) countCopies(copies *int, size, change int) {
	if *copies == 0 || *copies+change == 0 {
		a.used += change * size
	}
	*copies += change
	a.used += change * copyBytes
}

func newBudget(bytes int) budget {
	return budget{
		volatile:       allowance{limit: bytes / 2},
		retained:       allowance{limit: bytes / 4},
		cached:         allowance{limit: bytes / 8},
		idleTopicLimit: bytes / 8,
	}
}

// sizeOf is the memory that a message takes.
func sizeOf(m *sdk.Message) int { return m.Size() + messageBytes }

const (
	// messageBytes and copyBytes are about what a message and each copy of it take besides its contents.
	messageBytes = 512
	copyBytes    = 128
	// maxCachedBytes bounds one queue's stored messages in memory.
	maxCachedBytes = 4 << 20
	// stallAfter is how long a consumer may take nothing and still count as catching up.
	stallAfter = 2 * time.Second
)

// fitsVolatile reports whether a queue that holds some bytes may take more, while pending bytes are about to be
// used elsewhere. A queue's share is a third of what is still free. Stalled queues therefore never use up
// the budget between them, and there is always room for a queue that is being drained.
func (m *budget) fitsVolatile(holds, more, pending int) bool {
	free := m.volatile.free() - pending
	return holds+more <= free/3 || holds == 0 && more <= free
}

// cacheShare is how many bytes of stored messages one queue may keep in memory.
func (m *budget) cacheShare() int { return min(maxCachedBytes, m.cached.free()/8) }

func (m *budget) awaitRoom() <-chan struct{} {
	if m.room == nil {
		m.room = make(chan struct{})
	}
	return m.room
}

func (m *budget) announceRoom() {
	if m.room != nil {
		close(m.room)
		m.room = nil
	}
}
