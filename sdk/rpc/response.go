package rpc

import (
	"fmt"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A response is a pb.Response with its repeated fields in the contracts' types.
type response struct {
	head    *pb.Response
	results []sdk.Result
	events  []sdk.Event
}

func failure(err error) response { return response{head: &pb.Response{Error: wire.ErrorToProto(err)}} }

type responseWriter struct {
	frameWriter
	// inFrame has the index of each message in the frame being written.
	inFrame map[*sdk.Message]uint32
	indexes []uint32
	message pb.Message
	result  pb.Result
	event   pb.Event
}

func newResponseWriter(to stream) *responseWriter {
	return &responseWriter{frameWriter: frameWriter{stream: to}, inFrame: map[*sdk.Message]uint32{}}
}

func (w *responseWriter) write(responses []response) error {
	for i := range responses {
		r := &responses[i]
		// A full frame still takes events for messages that it has, which is what makes a fan-out cheap.
		if size := w.size(); size >= 4*frameBytes || size >= frameBytes && !w.hasMessages(r.events) {
			w.endFrame()
		}
		w.writeMessages(r.events)
		start := w.open(responsesField, r.head)
		for i := range r.results {
			fillResultProto(&w.result, &r.results[i])
			w.field(resultsField, &w.result)
		}
		for i := range r.events {
			fillEventProto(&w.event, &r.events[i], w.indexes[i])
			w.field(eventsField, &w.event)
		}
		w.close(start)
	}
	w.message = pb.Message{} // An idle stream keeps no body alive.
	w.endFrame()
	return w.err
}

func (w *responseWriter) hasMessages(events []sdk.Event) bool {
	if len(events) == 0 {
		return false
	}
	_, ok := w.inFrame[events[0].Message]
	return ok
}

func (w *responseWriter) writeMessages(events []sdk.Event) {
	w.indexes = w.indexes[:0]
	for i := range events {
		message := events[i].Message
		index, ok := w.inFrame[message]
		if !ok && message != nil {
			index = uint32(len(w.inFrame))
			w.inFrame[message] = index
			wire.FillProto(&w.message, message)
			w.field(messagesField, &w.message)
		}
		w.indexes = append(w.indexes, index)
	}
}

func (w *responseWriter) endFrame() {
	w.flush()
	clear(w.inFrame)
}

type responseReader struct {
	head     []byte
	messages []*sdk.Message
	current  response
	decoder  messageReader
	result   pb.Result
	event    pb.Event
}

// read gives each response of a frame to handle, which copies the results and events that it keeps.
func (r *responseReader) read(frame []byte, handle func(response)) error {
	defer func() {
		clear(r.messages)
		r.messages = r.messages[:0]
	}()
	fields := fieldReader{unread: frame}
	for fields.next() {
		if fields.number == messagesField {
			message := new(sdk.Message)
			fields.err = r.decoder.decode(fields.value, message)
			r.messages = append(r.messages, message)
		}
	}
	if fields.err != nil {
		return fields.err
	}
	for fields = (fieldReader{unread: frame}); fields.next(); {
		if fields.number == responsesField {
			if err := r.decode(fields.value); err != nil {
				return err
			}
			handle(r.current)
			clear(r.current.events)
		}
	}
	return nil
}

func (r *responseReader) decode(encoded []byte) error {
	r.current = response{new(pb.Response), r.current.results[:0], r.current.events[:0]}
	head := r.head[:0]
	fields := fieldReader{unread: encoded}
	for fields.next() {
		switch fields.number {
		case resultsField:
			r.result = pb.Result{}
			fields.err = r.result.UnmarshalVT(fields.value)
			r.current.results = append(r.current.results, resultFromProto(&r.result))
		case eventsField:
			fields.err = r.decodeEvent(fields.value)
		default:
			head = append(head, fields.whole...)
		}
	}
	if fields.err != nil {
		return fields.err
	}
	if cap(head) <= partBytes {
		r.head = head
	}
	return r.current.head.UnmarshalVT(head)
}

func (r *responseReader) decodeEvent(encoded []byte) error {
	r.event = pb.Event{}
	if err := r.event.UnmarshalVT(encoded); err != nil {
		return err
	}
	event := eventFromProto(&r.event)
	if event.Kind == sdk.Delivered {
		if uint64(r.event.Message) >= uint64(len(r.messages)) {
			return fmt.Errorf("an event delivers message %d of a frame that has %d", r.event.Message, len(r.messages))
		}
		event.Message = r.messages[r.event.Message]
	}
	r.current.events = append(r.current.events, event)
	return nil
}
