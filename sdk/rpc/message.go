package rpc

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

const (
	messageField     protowire.Number = 1 // of Send
	topicField       protowire.Number = 1 // of Message
	bodyField        protowire.Number = 2
	idField          protowire.Number = 4
	originField      protowire.Number = 12
	userField        protowire.Number = 13
	applicationField protowire.Number = 14
	// timestampTag is the first byte of Message.timestamp, which eight more follow.
	timestampTag = 11<<3 | byte(protowire.Fixed64Type)
)

// A messageReader decodes the fields that nearly every message has, and leaves the others to the generated code.
// Names mostly repeat from one message to the next, so it allocates them only when they change.
type messageReader struct {
	topic, origin, user, application string
	others                           pb.Message
}

// decode fills m, which is zero, with nothing that shares memory with encoded.
func (r *messageReader) decode(encoded []byte, m *sdk.Message) error {
	var topic, body, id, origin, user, application []byte
	var timestamp uint64
	hasOthers := false
	fields := fieldReader{unread: encoded}
	for fields.next() {
		switch fields.number {
		case topicField:
			topic = fields.value
		case bodyField:
			body = fields.value
		case idField:
			id = fields.value
		case originField:
			origin = fields.value
		case userField:
			user = fields.value
		case applicationField:
			application = fields.value
		default:
			if fields.whole[0] == timestampTag {
				timestamp = binary.LittleEndian.Uint64(fields.whole[1:])
			} else {
				hasOthers, fields.err = true, r.others.UnmarshalVT(fields.whole)
			}
		}
	}
	if hasOthers {
		wire.FillMessage(m, &r.others)
		r.others = pb.Message{}
	}
	m.Body, m.ID, m.Timestamp = bytes.Clone(body), bytes.Clone(id), wire.TimeFromProto(int64(timestamp))
	m.Topic, m.Origin = reuse(&r.topic, topic), reuse(&r.origin, origin)
	m.User, m.Application = reuse(&r.user, user), reuse(&r.application, application)
	return fields.err
}

func reuse(last *string, text []byte) string {
	if *last != string(text) {
		*last = string(text)
	}
	return *last
}
