package rpc

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// Frames are written and read one repeated entry at a time, each through a generated type that is reused. That
// saves allocating a protobuf twin of every message, and lets the broker count entries before it decodes them.
// These are the numbers of those repeated fields.
const (
	requestsField    protowire.Number = 1 // of Requests
	sendsField       protowire.Number = 3 // of Request
	settlementsField protowire.Number = 4
	stateField       protowire.Number = 5
	messagesField    protowire.Number = 1 // of Responses
	responsesField   protowire.Number = 2
	resultsField     protowire.Number = 4 // of Response
	eventsField      protowire.Number = 5
)

// A generated is a message with vtprotobuf's methods.
type generated interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// A stream is either end of the gRPC stream.
type stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// A frameWriter builds frames in pooled buffers, and sends them. It keeps its first error.
type frameWriter struct {
	stream   stream
	buffer   *[]byte
	lastSize int
	err      error
}

func (w *frameWriter) size() int {
	if w.buffer == nil {
		return 0
	}
	return len(*w.buffer)
}

// extend adds n bytes to the frame, and returns them.
func (w *frameWriter) extend(n int) []byte {
	size := w.size()
	if w.buffer == nil || size+n > cap(*w.buffer) {
		larger := wire.Buffers.Get(max((size+n)/8*9+8, min(w.lastSize, frameBytes), 2<<10))
		if w.buffer != nil {
			copy(*larger, *w.buffer)
			wire.Buffers.Put(w.buffer)
		}
		w.buffer = larger
	}
	*w.buffer = (*w.buffer)[:size+n]
	return (*w.buffer)[size:]
}

// field writes m as an entry of a repeated field.
func (w *frameWriter) field(number protowire.Number, m generated) {
	size := m.SizeVT()
	room := w.extend(protowire.SizeTag(number) + protowire.SizeBytes(size))
	prefix := protowire.AppendVarint(protowire.AppendTag(room[:0], number, protowire.BytesType), uint64(size))
	w.marshal(m, room[len(prefix):])
}

// lengthBytes holds the length of an entry that is written before its size is known. Protobuf allows a varint to
// be padded.
const lengthBytes = 5

// open starts an entry with the fields of head. Repeated fields can follow until close is given the result.
func (w *frameWriter) open(number protowire.Number, head generated) (start int) {
	protowire.AppendTag(w.extend(protowire.SizeTag(number) + lengthBytes)[:0], number, protowire.BytesType)
	start = w.size()
	w.marshal(head, w.extend(head.SizeVT()))
	return start
}

func (w *frameWriter) close(start int) {
	size, length := w.size()-start, (*w.buffer)[start-lengthBytes:start]
	for i := range length {
		length[i] = byte(size>>(7*i)) | 0x80
	}
	length[lengthBytes-1] &^= 0x80
}

func (w *frameWriter) marshal(m generated, room []byte) {
	if _, err := m.MarshalToSizedBufferVT(room); err != nil && w.err == nil {
		w.err = err
	}
}

// flush sends the frame, if it has anything in it.
func (w *frameWriter) flush() {
	if w.buffer == nil {
		return
	}
	w.lastSize = w.size()
	if w.err == nil {
		w.err = w.stream.SendMsg(&wire.Encoded{Buffer: mem.NewBuffer(w.buffer, wire.Buffers)})
	}
	w.buffer = nil
}

// readFrames gives each frame to handle, whose argument is valid only during the call, until either fails.
func readFrames(from stream, handle func(frame []byte) error) error {
	for {
		var frame wire.Encoded
		if err := from.RecvMsg(&frame); err != nil {
			return err
		}
		err := handle(frame.Buffer.ReadOnlyData())
		frame.Buffer.Free()
		if err != nil {
			return err
		}
	}
}

// A fieldReader steps through the fields of an encoded message.
type fieldReader struct {
	unread []byte
	err    error

	// number is that of the current field if it is length-delimited, and otherwise 0.
	number protowire.Number
	// value is what such a field holds, and whole is any field with its tag.
	value, whole []byte
}

func (r *fieldReader) next() bool {
	if len(r.unread) == 0 || r.err != nil {
		return false
	}
	// Most fields have a tag and a length of one byte each.
	if b := r.unread; len(b) >= 2 && b[0]&0x87 == byte(protowire.BytesType) && b[0] >= 8 && b[1] < 0x80 && int(b[1])+2 <= len(b) {
		end := int(b[1]) + 2
		r.number, r.value, r.whole, r.unread = protowire.Number(b[0]>>3), b[2:end], b[:end], b[end:]
		return true
	}
	number, kind, tagSize := protowire.ConsumeTag(r.unread)
	size := tagSize
	switch {
	case tagSize < 0:
	case kind == protowire.BytesType:
		r.number = number
		r.value, size = protowire.ConsumeBytes(r.unread[tagSize:])
	default:
		r.number = 0
		size = protowire.ConsumeFieldValue(number, kind, r.unread[tagSize:])
	}
	if size < 0 {
		r.err = protowire.ParseError(size)
		return false
	}
	r.whole, r.unread = r.unread[:tagSize+size], r.unread[tagSize+size:]
	return true
}
