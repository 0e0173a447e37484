package message

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/textprop"
)

// JMS shows these two fields of the properties section as properties, and so does the broker.
const (
	groupID       = sdk.GroupProperty
	groupSequence = sdk.GroupSequenceProperty
	// lastInGroup is the group-sequence that JMS writes for -1, which closes the group.
	lastInGroup = math.MaxUint32
)

// readProperty returns nil for a value that only AMQP can express.
func readProperty(v codec.Value) any {
	if text, ok := v.Text(); ok {
		return text
	} else if n, ok := v.Int64(); ok {
		return n
	} else if n, ok := v.Float64(); ok {
		return n
	} else if truth, ok := v.Bool(); ok {
		return truth
	} else if content, ok := v.Binary(); ok {
		return content
	} else if char, ok := v.Char(); ok {
		return string(char)
	} else if id, ok := v.UUID(); ok {
		return uuidText(id)
	}
	return nil
}

func writeProperty(w *codec.Writer, value any) {
	switch value := value.(type) {
	case string:
		w.String(value)
	case int64:
		// JMS widens an int to a long when asked, but never narrows.
		if value >= math.MinInt32 && value <= math.MaxInt32 {
			w.Int(int32(value))
		} else {
			w.Long(value)
		}
	case float64:
		w.Double(value)
	case bool:
		w.Bool(value)
	case []byte:
		w.Binary(value)
	default:
		w.Null()
	}
}

func sameProperty(a, b any) bool {
	switch a := a.(type) {
	case []byte:
		b, ok := b.([]byte)
		return ok && bytes.Equal(a, b)
	case float64:
		b, ok := b.(float64)
		return ok && math.Float64bits(a) == math.Float64bits(b)
	}
	return a == b
}

func readApplication(section codec.Value, into map[string]any) error {
	for key, encoded := range content(section).Entries() {
		name, ok := key.Text()
		if !ok {
			return errors.New("the name of an application property is not a string")
		}
		if _, repeated := into[name]; repeated {
			return fmt.Errorf("it has the application property %.60q twice", name)
		}
		into[name] = readProperty(encoded)
	}
	maps.DeleteFunc(into, func(_ string, value any) bool { return value == nil })
	return nil
}

// writeApplication writes each property that is as it was in the original section with its original type, and then those that
// describe a publication.
func (d Delivery) writeApplication(w *codec.Writer, section codec.Value) {
	exact := len(d.Properties) == 0 && section.IsNull() || isExactly(section, d.Properties)
	if exact && !d.Publication.Described {
		w.Bytes = append(w.Bytes, section...)
		return
	}
	start := len(w.Bytes)
	w.Describe(codec.ApplicationProperties)
	w.Map()
	first, changed := len(w.Bytes), false
	if exact {
		w.Entries(content(section))
	} else {
		changed = writeMerged(w, d.Properties, section)
	}
	if d.Publication.Described {
		d.describePublication(w)
		changed = true
	}
	w.End()
	if !changed {
		w.Bytes = append(w.Bytes[:start], section...)
	} else if len(w.Bytes) == first {
		w.Bytes = w.Bytes[:start]
	}
}

// writeMerged writes the entries of the section that still hold, and then the other properties. It reports whether those
// differ from the section's.
func writeMerged(w *codec.Writer, properties map[string]any, section codec.Value) (changed bool) {
	names := textprop.AppendNames(make([]string, 0, few), properties)
	written := append(make([]bool, 0, few), make([]bool, len(names))...)
	for key, encoded := range content(section).Entries() {
		name, _ := key.UTF8()
		i := sort.Search(len(names), func(i int) bool { return names[i] >= string(name) })
		switch known := i < len(names) && names[i] == string(name); {
		case sdk.SetByBroker(string(name)), !known && readProperty(encoded) != nil, known && (written[i] || !encodes(encoded, properties[names[i]])):
			changed = true
			continue
		case known:
			written[i] = true
		}
		w.Value(key)
		w.Value(encoded)
	}
	group, sequence := groupOf(properties)
	for i, name := range names {
		value := properties[name]
		_, isNumber := value.(int64)
		if inFields := name == groupID && group != "" || name == groupSequence && sequence >= 0 && isNumber; !written[i] && !inFields {
			w.String(name)
			writeProperty(w, value)
			changed = true
		}
	}
	return changed
}

// few is how many properties are dealt with on the stack.
const few = 16

// isExactly finds the usual case without allocating: a short section that has just these properties.
func isExactly(section codec.Value, properties map[string]any) bool {
	seen := make([][]byte, 0, few)
	for key, encoded := range content(section).Entries() {
		name, _ := key.UTF8()
		repeated := slices.ContainsFunc(seen, func(earlier []byte) bool { return bytes.Equal(earlier, name) })
		if repeated || len(seen) == few || sdk.SetByBroker(string(name)) || !encodes(encoded, properties[string(name)]) {
			return false
		}
		seen = append(seen, name)
	}
	return len(seen) == len(properties)
}

func encodes(encoded codec.Value, property any) bool {
	if text, ok := encoded.UTF8(); ok {
		same, ok := property.(string)
		return ok && same == string(text)
	}
	return sameProperty(readProperty(encoded), property) && property != nil
}

// groupOf returns what fits the fields group-id and group-sequence. The sequence is negative if nothing does.
func groupOf(properties map[string]any) (id string, sequence int64) {
	id, _ = properties[groupID].(string)
	sequence, ok := properties[groupSequence].(int64)
	// JMS reads only the field, so that also takes the number of a sender whose properties are text.
	if text, isText := properties[groupSequence].(string); isText {
		n, err := strconv.ParseInt(text, 10, 64)
		sequence, ok = n, err == nil
	}
	switch {
	case id == "" || !ok || sequence < -1 || sequence > lastInGroup:
		return id, -1
	case sequence == -1:
		return id, lastInGroup
	}
	return id, sequence
}

// readID reads a message id or a correlation id. Numbers and UUIDs become text, so that a selector can name them.
func readID(v codec.Value) ([]byte, bool) {
	if text, ok := v.UTF8(); ok {
		return text, true
	} else if n, ok := v.Uint64(); ok {
		return strconv.AppendUint(nil, n, 10), true
	} else if id, ok := v.UUID(); ok {
		return []byte(uuidText(id)), true
	}
	return v.Binary()
}

// writeID writes id as it first came if it is still that, and otherwise as a string if it is text.
func writeID(w *codec.Writer, id []byte, first codec.Value) {
	switch was, _ := readID(first); {
	case bytes.Equal(was, id):
		w.Value(first)
	case len(id) == 0:
		w.Null()
	case utf8.Valid(id) && !slices.Contains(id, 0):
		w.String(string(id))
	default:
		w.Binary(id)
	}
}

func uuidText(id []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
