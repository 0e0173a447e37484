package bridge

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"

	"github.com/graftmq/graftmq/sdk"
)

// GraftMQ and Artemis drop a message whose [sdk.DuplicateProperty] they have taken before. The bridge replaces a sender's:
// behind the bridge all senders are one user, and one's id could have another's message dropped.

// outboundID is the same at each delivery of one copy of a message. The sequence alone would come again in a new store.
func outboundID(brokerName string, event sdk.Event) string {
	d := newDigest()
	d.add(fmt.Appendf(nil, "%s %d %d", brokerName, event.Sequence, event.Message.Timestamp.UnixMilli()))
	d.add(event.Message.ID)
	return d.String()
}

// inboundID is the same at each delivery of a message from source. It covers the content too, since some senders use an
// id twice. It is empty for a message with no id, which cannot be told from another with the same content.
func inboundID(source place, m *sdk.Message) string {
	if len(m.ID) == 0 && m.Properties[sdk.DuplicateProperty] == nil {
		return ""
	}
	d := newDigest()
	for _, part := range [][]byte{[]byte(source.mark()), m.ID, m.CorrelationID, []byte(m.Type), []byte(m.Topic), m.Annotations[sdk.SenderTime], m.Body} {
		d.add(part)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		// Brokers write these afresh for each delivery.
		if !sdk.SetByBroker(name) && name != "traceparent" && name != "tracestate" {
			d.add([]byte(name))
			d.add(fmt.Append(nil, m.Properties[name]))
		}
	}
	return d.String()
}

// A digest is a hash of several parts.
type digest struct{ hash hash.Hash }

func newDigest() digest { return digest{sha256.New()} }

func (d digest) add(part []byte) {
	d.hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
	d.hash.Write(part)
}

// String has 128 bits of it.
func (d digest) String() string { return hex.EncodeToString(d.hash.Sum(nil)[:16]) }
