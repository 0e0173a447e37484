package rpc

import (
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A request is a pb.Request on its way out, with its repeated fields still in the contracts' types.
type request struct {
	head        *pb.Request
	sends       []sdk.Send
	settlements []sdk.Settlement
	state       []*pb.StateEntry
	// reached, in place of all the above, is called once the requests before it have been encoded.
	reached func()
}

type requestWriter struct {
	frameWriter
	send       pb.Send
	message    pb.Message
	settlement pb.Settlement
}

func (w *requestWriter) write(requests []request) error {
	for i := range requests {
		r := &requests[i]
		if r.reached != nil {
			r.reached()
			continue
		}
		start := w.open(requestsField, r.head)
		for i := range r.sends {
			wire.FillProto(&w.message, &r.sends[i].Message)
			fillSendProto(&w.send, &r.sends[i], &w.message)
			w.field(sendsField, &w.send)
		}
		for _, s := range r.settlements {
			w.settlement.Tag, w.settlement.Outcome = uint64(s.Tag), pb.Outcome(s.Outcome)
			w.field(settlementsField, &w.settlement)
		}
		for _, entry := range r.state {
			w.field(stateField, entry)
		}
		w.close(start)
		if w.size() >= frameBytes {
			w.flush()
		}
	}
	w.message = pb.Message{} // An idle stream keeps no body alive.
	w.flush()
	return w.err
}

// An arrival is a request that has been measured, and whose repeated fields are not yet decoded.
type arrival struct {
	*pb.Request
	encoded []byte
	sends   load
	// entries counts sends, settlements and state together.
	entries int
}

type requestReader struct {
	head       []byte
	send       pb.Send
	messages   messageReader
	settlement pb.Settlement
}

// measure decodes all of a request but its repeated fields. A few bytes of those can stand for far more memory.
func (r *requestReader) measure(encoded []byte) (arrival, error) {
	a := arrival{Request: new(pb.Request), encoded: encoded}
	head := r.head[:0]
	fields := fieldReader{unread: encoded}
	for fields.next() {
		switch fields.number {
		case sendsField:
			a.sends.add(load{1, len(fields.value)})
			a.entries++
		case settlementsField, stateField:
			a.entries++
		default:
			head = append(head, fields.whole...)
		}
	}
	if fields.err != nil {
		return a, fields.err
	}
	if cap(head) <= partBytes {
		r.head = head
	}
	return a, a.UnmarshalVT(head)
}

// decode adds a's repeated fields to tx. Nothing in tx shares memory with the frame.
func (r *requestReader) decode(a arrival, tx *sdk.Transaction) error {
	fields := fieldReader{unread: a.encoded}
	for fields.next() {
		switch fields.number {
		case sendsField:
			if len(fields.value) > maxEncodedHeaders && len(fields.value)-bodySize(fields.value) > maxEncodedHeaders {
				return errHeadersTooBig
			}
			tx.Sends = append(tx.Sends, sdk.Send{})
			fields.err = r.decodeSend(fields.value, &tx.Sends[len(tx.Sends)-1])
		case settlementsField:
			r.settlement = pb.Settlement{}
			fields.err = r.settlement.UnmarshalVT(fields.value)
			tx.Settlements = append(tx.Settlements,
				sdk.Settlement{Tag: sdk.DeliveryTag(r.settlement.Tag), Outcome: sdk.Outcome(r.settlement.Outcome)})
		case stateField:
			var entry pb.StateEntry
			fields.err = entry.UnmarshalVT(fields.value)
			if tx.State == nil {
				tx.State = map[string][]byte{}
			}
			tx.State[entry.Key] = entry.Value
		}
	}
	return fields.err
}

func (r *requestReader) decodeSend(encoded []byte, s *sdk.Send) error {
	r.send = pb.Send{}
	fields := fieldReader{unread: encoded}
	for fields.next() {
		if fields.number == messageField {
			fields.err = r.messages.decode(fields.value, &s.Message)
		} else {
			fields.err = r.send.UnmarshalVT(fields.whole)
		}
	}
	fillSendOptions(s, &r.send)
	return fields.err
}

// bodySize finds the length of the body in an encoded pb.Send.
func bodySize(send []byte) (size int) {
	for outer := (fieldReader{unread: send}); outer.next(); {
		for inner := (fieldReader{unread: outer.value}); outer.number == messageField && inner.next(); {
			if inner.number == bodyField {
				size = len(inner.value)
			}
		}
	}
	return size
}

var errHeadersTooBig = sdk.Errorf(sdk.ReasonHeadersTooBig,
	"a message's headers and properties exceed %d bytes; move data into its body", sdk.MaxHeaderBytes)
