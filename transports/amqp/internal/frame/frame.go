// Package frame reads and writes the frames of AMQP 1.0, and the performatives in them.
package frame

import (
	"encoding/binary"
	"io"

	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// The protocol headers, which start a connection and each of its layers.
const (
	AMQPHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader = "AMQP\x03\x01\x00\x00"
)

const (
	// MaxSize is the largest frame that a Reader takes, and MinMaxSize the least that a peer may ask for.
	MaxSize    = 64 << 10
	MinMaxSize = 512
	// Empty is a frame that only shows that its sender is alive.
	Empty = "\x00\x00\x00\x08\x02\x00\x00\x00"

	headerSize = 8
)

// A Type is the layer that a frame belongs to.
type Type byte

// The frame types.
const (
	AMQP Type = 0
	SASL Type = 1
)

// A Frame points into its Reader's buffer, and is valid until the Reader next reads.
type Frame struct {
	Channel uint16
	// Kind says which performative Fields holds. It is Undescribed for an empty frame.
	Kind    codec.Descriptor
	Fields  codec.Value
	Payload []byte
}

// A Reader cuts a stream into frames. Its buffer grows only as bytes arrive.
type Reader struct {
	source io.Reader
	buffer []byte
	taken  int
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source, buffer: make([]byte, 0, 1024)}
}

// ProtocolHeader reads the eight bytes that start a layer.
func (r *Reader) ProtocolHeader() (string, error) {
	for len(r.unread()) < headerSize {
		if err := r.read(); err != nil {
			return "", err
		}
	}
	r.taken += headerSize
	return string(r.buffer[r.taken-headerSize : r.taken]), nil
}

// Ready reports whether Next can answer without reading.
func (r *Reader) Ready() bool {
	if len(r.unread()) < headerSize {
		return false
	}
	size := binary.BigEndian.Uint32(r.unread())
	return size > MaxSize || int(size) <= len(r.unread())
}

// Wait reads until the Reader is Ready.
func (r *Reader) Wait() error {
	for !r.Ready() {
		if err := r.read(); err != nil {
			return err
		}
	}
	return nil
}

// Next returns the next frame, which must be of the given type. A bad one is an [*Error].
func (r *Reader) Next(want Type) (Frame, error) {
	if err := r.Wait(); err != nil {
		return Frame{}, err
	}
	data := r.unread()
	size, offset := binary.BigEndian.Uint32(data), 4*uint32(data[4])
	switch {
	case size > MaxSize:
		return Frame{}, Errorf(FramingError, "a frame of %d bytes is over the max-frame-size of %d", size, MaxSize)
	case offset < headerSize || offset > size:
		return Frame{}, Errorf(FramingError, "a frame of %d bytes cannot have its body at byte %d", size, offset)
	case Type(data[5]) != want:
		return Frame{}, Errorf(FramingError, "a frame has type %d where type %d is due", data[5], want)
	}
	r.taken += int(size)
	f := Frame{Channel: binary.BigEndian.Uint16(data[6:])}
	if offset == size {
		return f, nil
	}
	performative, payload, err := codec.Split(data[offset:size])
	if err != nil {
		return Frame{}, Errorf(DecodeError, "in a performative: %v", err)
	}
	f.Payload = payload
	if f.Kind, f.Fields = performative.Described(); f.Kind == codec.Undescribed {
		return Frame{}, Errorf(DecodeError, "a frame does not start with a performative")
	}
	return f, nil
}

func (r *Reader) unread() []byte { return r.buffer[r.taken:] }

func (r *Reader) read() error {
	space := r.buffer[:0]
	if len(r.buffer) == cap(r.buffer) && cap(r.buffer) < 2*MaxSize {
		space = make([]byte, 0, 2*cap(r.buffer))
	}
	space = append(space, r.unread()...)
	r.buffer, r.taken = space, 0
	n, err := io.ReadAtLeast(r.source, r.buffer[len(r.buffer):cap(r.buffer)], 1)
	r.buffer = r.buffer[:len(r.buffer)+n]
	return err
}

// A Performative is the body of a frame.
type Performative interface{ Write(*codec.Writer) }

// Append writes a frame, and returns its size.
func Append[P Performative](w *codec.Writer, layer Type, channel uint16, performative P, payload []byte) int {
	start := len(w.Bytes)
	w.Bytes = append(w.Bytes, 0, 0, 0, 0, headerSize/4, byte(layer), byte(channel>>8), byte(channel))
	performative.Write(w)
	w.Bytes = append(w.Bytes, payload...)
	size := len(w.Bytes) - start
	binary.BigEndian.PutUint32(w.Bytes[start:], uint32(size))
	return size
}

// checked turns what is wrong with the fields of the named type into an [*Error].
func checked(name string, f *codec.Fields) error {
	if f.Err != nil {
		return Errorf(DecodeError, "in %s: %v", name, f.Err)
	}
	return nil
}
