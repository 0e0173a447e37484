package load

import (
	"encoding/binary"
	"time"
)

// A runID tells a run's messages from others on its topic.
type runID [4]byte

// MinSize is the smallest body, which is all label.
const MinSize = 24

// A label is the start of a body. The rest is random.
type label struct {
	run       runID
	publisher uint32
	// number counts the publisher's messages from 1.
	number uint64
	// due is when it was to be sent, from the start of the run.
	due time.Duration
}

func (l label) writeTo(body []byte) {
	copy(body, l.run[:])
	binary.BigEndian.PutUint32(body[4:], l.publisher)
	binary.BigEndian.PutUint64(body[8:], l.number)
	binary.BigEndian.PutUint64(body[16:], uint64(l.due))
}

// labelOf is given a body of at least MinSize.
func labelOf(body []byte) label {
	return label{
		run: runID(body), publisher: binary.BigEndian.Uint32(body[4:]),
		number: binary.BigEndian.Uint64(body[8:]), due: time.Duration(binary.BigEndian.Uint64(body[16:])),
	}
}
