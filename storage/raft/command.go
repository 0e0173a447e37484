package raft

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
)

// commandVersion is the first byte of every entry that has data. A member stops at one that it does not know, so a
// later release may write a new version only once every member has said that it reads it.
const commandVersion = 1

type commandKind uint8

const (
	// acquireCommand starts the epoch after Epoch. From another member than the owner, it holds only if the owner was
	// last active at the index in Argument.
	acquireCommand commandKind = iota + 1
	renewCommand
	// commitCommand has its sequence number in Argument, and is followed by its changes.
	commitCommand
	// handOverCommand lets the member in Argument acquire the store at once.
	handOverCommand
)

// A command is the start of an entry's data, big-endian.
type command struct {
	Version uint8
	Kind    commandKind
	// From is the member that proposed it, and Token how that member knows it again.
	From, Token     uint64
	Epoch, Argument uint64
	// Needless is an index up to which no member needs the log any more, or 0.
	Needless uint64
	// A large commit takes several entries in a row, and counts only if none comes between them.
	Piece, Pieces uint32
}

var commandBytes = binary.Size(command{})

func (c command) encode(payload []byte) []byte {
	c.Version = commandVersion
	data, _ := binary.Append(make([]byte, 0, commandBytes+len(payload)), binary.BigEndian, c) // It has a fixed size.
	return append(data, payload...)
}

func decodeCommand(data []byte) (c command, payload []byte, err error) {
	if data[0] != commandVersion {
		return c, nil, newerFormat("an entry of the group's log", int(data[0]), commandVersion)
	}
	if err := decodeFixed(data, &c); err != nil {
		return c, nil, err
	}
	return c, data[commandBytes:], nil
}

// appendChange adds a change to a payload: its key as the copy has it and then its value, each after its length as a varint.
func appendChange(payload, key, value []byte) []byte {
	payload = append(append(binary.AppendUvarint(payload, uint64(1+len(key))), dataPrefix), key...)
	return append(binary.AppendUvarint(payload, uint64(len(value))), value...)
}

func encodeChanges(changes []sdk.Change) []byte {
	const framingBytes = 7
	size := 0
	for _, c := range changes {
		size += framingBytes + len(c.Key) + len(c.Value)
	}
	payload := make([]byte, 0, size)
	for _, c := range changes {
		payload = appendChange(payload, c.Key, c.Value)
	}
	return payload
}

// purgeRequest starts the changes of a commit that asks for a purge.
var purgeRequest = []sdk.Change{{Key: []byte(sdk.PurgeKey)}}

var encodedPurgeRequest = encodeChanges(purgeRequest)

// purges is [sdk.Batch.Purges] for a commit's payload.
func purges(pieces [][]byte) bool {
	return len(pieces) > 0 && bytes.HasPrefix(pieces[0], encodedPurgeRequest)
}

// lastChanges returns the last change to each key in some commits, each of which has its payload in pieces.
func lastChanges(commits [][][]byte) (changes []sdk.Change, err error) {
	for _, pieces := range commits {
		if len(pieces) > 1 {
			pieces = [][]byte{bytes.Join(pieces, nil)}
		}
		for _, payload := range pieces {
			if changes, err = decodeChanges(changes, payload); err != nil {
				return nil, err
			}
		}
	}
	kept, places := changes[:0], make(map[string]int, len(changes)/2)
	for _, c := range changes {
		if i, seen := places[string(c.Key)]; seen {
			kept[i] = c
		} else {
			places[string(c.Key)], kept = len(kept), append(kept, c)
		}
	}
	return kept, nil
}

// decodeChanges appends slices of payload to changes.
func decodeChanges(changes []sdk.Change, payload []byte) ([]sdk.Change, error) {
	for len(payload) > 0 {
		var fields [2][]byte
		for i := range fields {
			size, n := binary.Uvarint(payload)
			if n <= 0 || size > uint64(len(payload)-n) {
				return nil, fmt.Errorf("%w: a commit's changes are cut short", sdk.ErrDamaged)
			}
			fields[i], payload = payload[n:n+int(size)], payload[n+int(size):]
		}
		if len(fields[0]) < 2 || fields[0][0] != dataPrefix {
			return nil, fmt.Errorf("%w: a commit changes key %.64q, which is not the broker's", sdk.ErrDamaged, fields[0])
		}
		changes = append(changes, sdk.Change{Key: fields[0], Value: fields[1]})
	}
	return changes, nil
}
