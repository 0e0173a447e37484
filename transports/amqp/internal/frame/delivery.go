package frame

import (
	"encoding/binary"
	"slices"

	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// TransferOverhead is no less than what a frame with a stateless Transfer takes besides its payload.
const TransferOverhead = 64

// Transfer carries a message, or with More a part of one. Its delivery tag is its id.
type Transfer struct {
	Handle  uint32
	HasID   bool
	ID      uint32
	Format  uint32
	Settled bool
	More    bool
	State   State
	Aborted bool
}

// ReadTransfer reads the fields of a transfer.
func ReadTransfer(v codec.Value) (t Transfer, err error) {
	f := v.Fields()
	t.Handle = codec.Mandatory(&f, "handle", codec.Value.Uint32)
	t.HasID = f.Present()
	t.ID = codec.Optional(&f, "delivery-id", codec.Value.Uint32)
	f.Skip(1) // delivery-tag
	t.Format = codec.Optional(&f, "message-format", codec.Value.Uint32)
	t.Settled = codec.Optional(&f, "settled", codec.Value.Bool)
	t.More = codec.Optional(&f, "more", codec.Value.Bool)
	f.Skip(1) // rcv-settle-mode
	t.State = codec.Optional(&f, "state", readState)
	f.Skip(1) // resume
	t.Aborted = codec.Optional(&f, "aborted", codec.Value.Bool)
	return t, checked("transfer", &f)
}

func (t Transfer) Write(w *codec.Writer) {
	var tag [4]byte
	binary.BigEndian.PutUint32(tag[:], t.ID)
	w.List(codec.Transfer)
	w.Uint(t.Handle)
	w.Uint(t.ID)
	w.Binary(tag[:])
	w.Uint(t.Format)
	w.Bool(t.Settled)
	w.Bool(t.More)
	w.Null()
	t.State.write(w)
	w.Null()
	w.Bool(t.Aborted)
	w.End()
}

// Disposition gives the state of the deliveries from First to Last.
type Disposition struct {
	// Receiver is set if it comes from the end that received them.
	Receiver    bool
	First, Last uint32
	Settled     bool
	State       State
}

// ReadDisposition reads the fields of a disposition.
func ReadDisposition(v codec.Value) (d Disposition, err error) {
	f := v.Fields()
	d.Receiver = codec.Mandatory(&f, "role", codec.Value.Bool)
	d.First = codec.Mandatory(&f, "first", codec.Value.Uint32)
	d.Last = codec.Default(&f, "last", codec.Value.Uint32, d.First)
	d.Settled = codec.Optional(&f, "settled", codec.Value.Bool)
	d.State = codec.Optional(&f, "state", readState)
	return d, checked("disposition", &f)
}

func (d Disposition) Write(w *codec.Writer) {
	w.List(codec.Disposition)
	w.Bool(d.Receiver)
	w.Uint(d.First)
	w.Uint(d.Last)
	w.Bool(d.Settled)
	d.State.write(w)
	w.End()
}

// A State is what has become of a delivery. The zero State is that nothing has yet.
type State struct {
	// Outcome is Accepted, Rejected, Released, Modified, Declared or Undescribed.
	Outcome codec.Descriptor
	// Transaction is the id of the one that was Declared, or else of the one that the outcome waits for.
	Transaction string
	// Error is why it was Rejected.
	Error *Error
	// Failed and UndeliverableHere say how it was Modified.
	Failed, UndeliverableHere bool
}

func readState(v codec.Value) (State, bool) {
	kind, list := v.Described()
	if kind != codec.TransactionalState {
		return readOutcome(v)
	}
	f := list.Fields()
	id := codec.Mandatory(&f, "txn-id", codec.Value.Binary)
	s := codec.Optional(&f, "outcome", readOutcome)
	s.Transaction = string(id)
	return s, f.Err == nil && len(id) > 0
}

func readOutcome(v codec.Value) (State, bool) {
	kind, list := v.Described()
	s, f := State{Outcome: kind}, list.Fields()
	switch kind {
	case codec.Received:
		s.Outcome = codec.Undescribed
	case codec.Rejected:
		s.Error = codec.Optional(&f, "error", readError)
	case codec.Modified:
		s.Failed = codec.Optional(&f, "delivery-failed", codec.Value.Bool)
		s.UndeliverableHere = codec.Optional(&f, "undeliverable-here", codec.Value.Bool)
	case codec.Declared:
		s.Transaction = string(codec.Mandatory(&f, "txn-id", codec.Value.Binary))
	default:
		return s, slices.Contains([]codec.Descriptor{codec.Accepted, codec.Released}, kind)
	}
	return s, f.Err == nil
}

func (s State) write(w *codec.Writer) {
	if s.Transaction != "" && s.Outcome != codec.Declared {
		w.List(codec.TransactionalState)
		w.Binary([]byte(s.Transaction))
		defer w.End()
	}
	if !w.Present(s.Outcome != codec.Undescribed) {
		return
	}
	w.List(s.Outcome)
	switch s.Outcome {
	case codec.Rejected:
		s.Error.write(w)
	case codec.Modified:
		w.Bool(s.Failed)
		w.Bool(s.UndeliverableHere)
	case codec.Declared:
		w.Binary([]byte(s.Transaction))
	}
	w.End()
}
