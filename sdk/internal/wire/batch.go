package wire

import (
	"encoding/binary"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// changesField is Batch.changes in store.proto. Its entries have the fields of a map's.
const changesField = 3<<3 | Delimited

// Changes writes the changes of a Batch.
func (w *Writer) Changes(changes []sdk.Change) {
	for _, change := range changes {
		w.Entry(changesField, change.Key, change.Value)
	}
}

// Entry writes a field that is like an entry of a map. [ReadEntry] undoes it.
func (w *Writer) Entry(tag Tag, key, value []byte) {
	entry := w.Open(tag, len(key)+len(value)+8)
	w.Bytes(keyField, key)
	w.Bytes(valueField, value)
	w.Close(entry)
}

// ReadChanges appends a Batch's changes, which borrow from encoded, and puts the rest of it in others.
func ReadChanges(changes []sdk.Change, encoded []byte, others *pb.Batch) ([]sdk.Change, error) {
	fields := Read(encoded)
	for fields.Next() {
		if fields.Tag != changesField {
			fields.Err = others.UnmarshalVT(fields.Whole())
			continue
		}
		var change sdk.Change
		change.Key, change.Value, fields.Err = ReadEntry(fields.Bytes())
		changes = append(changes, change)
	}
	return changes, fields.Err
}

// valuesField is GetResponse.values.
const valuesField = 2<<3 | Delimited

// Values writes a GetResponse. If w attaches large values, they must not change until it has been sent.
func (w *Writer) Values(values [][]byte) {
	size := 0
	for _, value := range values {
		size += w.Copied(value) + binary.MaxVarintLen64
	}
	w.Reserve(size)
	for _, value := range values {
		w.bytes(valuesField, value)
	}
}

// ReadValues appends a GetResponse's values, with nil for an empty one, and puts the rest of it in others.
func ReadValues(values [][]byte, frame *Frame, others *pb.GetResponse) ([][]byte, error) {
	fields := Read(frame.Encoded)
	for fields.Next() {
		switch {
		case fields.Tag != valuesField:
			fields.Err = others.UnmarshalVT(fields.Whole())
		case len(fields.Bytes()) == 0:
			values = append(values, nil)
		default:
			values = append(values, frame.Keep(fields.Bytes()))
		}
	}
	return values, fields.Err
}
