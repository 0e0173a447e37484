package rest

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
)

const (
	ledgerKey = "ledger"
	// maxUnconfirmed is how many events a stream writes before it has its reader confirm them.
	maxUnconfirmed = 1000
	// maxConfirmed sheds the copies that expired before they could be delivered again.
	maxConfirmed = 4 * maxUnconfirmed
)

// A ledger lets Last-Event-ID acknowledge exactly the messages that a reader has seen. No high-water mark could:
// priorities and delays change the order between one stream and the next. The broker keeps it as session state, and
// whatever is missing from it is only sent twice.
type ledger struct {
	// Stream starts the id of each event of the latest stream, so that an id from elsewhere confirms nothing.
	Stream string
	// Written has the [sdk.Event.Sequence] of each of those events, in order.
	Written []uint64
	// Confirmed are copies that the reader has seen. Each is acknowledged when the broker delivers it again.
	Confirmed []uint64
}

// resumeLedger starts a new stream from a saved ledger, which may be empty, and the last event that the reader saw.
func resumeLedger(saved []byte, lastEventID string) *ledger {
	var old ledger
	if json.Unmarshal(saved, &old) != nil {
		old = ledger{}
	}
	confirmed := old.Confirmed
	for seen := 1; seen <= len(old.Written); seen++ {
		if old.eventID(seen) == lastEventID {
			confirmed = append(confirmed, old.Written[:seen]...)
		}
	}
	return &ledger{Stream: rand.Text()[:16], Confirmed: confirmed[max(len(confirmed)-maxConfirmed, 0):]}
}

// strike reports whether the reader has seen a copy, and forgets it.
func (l *ledger) strike(sequence uint64) bool {
	i := slices.Index(l.Confirmed, sequence)
	if i >= 0 {
		l.Confirmed = slices.Delete(l.Confirmed, i, i+1)
	}
	return i >= 0
}

// enter returns the id of the event for a copy.
func (l *ledger) enter(sequence uint64) string {
	l.Written = append(l.Written, sequence)
	return l.eventID(len(l.Written))
}

func (l *ledger) eventID(position int) string { return l.Stream + "-" + strconv.Itoa(position) }

func (l *ledger) state() map[string][]byte {
	saved, _ := json.Marshal(l) // Strings and numbers always encode.
	return map[string][]byte{ledgerKey: saved}
}
