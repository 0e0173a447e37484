package message

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// originalKey names the annotation that holds an original. Stored messages have it, so its layout stays as it is.
const originalKey = "amqp.original"

// An original is what AMQP's side of a message takes to rebuild. Its sections have no body.
type original struct {
	sections
	shape shape
	// digest is of the fields that came from the properties section, as they were then.
	digest uint32
}

// encode writes the digest, the shape and the sections, end to end.
func (o *original) encode() []byte {
	parts := [...]codec.Value{o.header, o.annotations, o.properties, o.application, o.footer}
	size := 16 + len(o.shape)
	for _, part := range parts {
		size += len(part)
	}
	w := codec.Writer{Bytes: make([]byte, 0, size)}
	w.Uint(o.digest)
	w.Binary(o.shape)
	for _, part := range parts {
		w.Bytes = append(w.Bytes, part...)
	}
	return w.Bytes
}

// originalOf reports false for a message from another protocol. It checks everything again, since a native client can
// put anything in an annotation.
func originalOf(m *sdk.Message) (o original, found bool) {
	digest, rest, err := codec.Split(m.Annotations[originalKey])
	if err != nil {
		return original{}, false
	}
	shape, rest, err := codec.Split(rest)
	if err != nil {
		return original{}, false
	}
	if o.sections, err = split(rest); err != nil {
		return original{}, false
	}
	o.digest, _ = digest.Uint32()
	o.shape, _ = shape.Binary()
	return o, true
}

// digestOf leaves out an id that the broker gave.
func digestOf(m *sdk.Message, properties codec.Value) uint32 {
	text := make([]byte, 0, 256)
	if f := fields(properties); f.Present() {
		text = append(text, m.ID...)
	}
	text = append(append(text, 0), m.CorrelationID...)
	group, _ := m.Properties[groupID].(string)
	for _, field := range [...]string{m.Type, m.ContentType, m.ReplyTo.Queue, m.ReplyTo.Topic, group} {
		text = append(append(text, 0), field...)
	}
	sequence, _ := m.Properties[groupSequence].(int64)
	return crc32.ChecksumIEEE(binary.AppendVarint(text, sequence))
}
