package schema

import (
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/format"
)

// Load makes an object of one of the broker's definitions, which is nil for a record.
func Load(k *Kind, name string, definition any, metadata format.Metadata) Object {
	o := Object{k, name, make(Values, 24+len(metadata.Extra))}
	for i := range k.Attributes {
		if a := &k.Attributes[i]; a.Field != "" && definition != nil {
			o.Values[a.Name] = a.FromField(a.fieldOf(definition))
		}
	}
	maps.Copy(o.Values, metadata.Extra)
	o.Values.SetTime("ALTDATE", "ALTTIME", metadata.Altered)
	o.Values.SetTime("CRDATE", "CRTIME", metadata.Created)
	return o
}

// fieldIndexes remembers where each attribute's field is in a type, since reflect searches for a name afresh every time.
var fieldIndexes sync.Map

func (a *Attribute) fieldOf(definition any) reflect.Value {
	type key struct {
		in        reflect.Type
		attribute *Attribute
	}
	value := reflect.Indirect(reflect.ValueOf(definition))
	index, known := fieldIndexes.Load(key{value.Type(), a})
	if !known {
		field, _ := value.Type().FieldByName(a.Field)
		index, _ = fieldIndexes.LoadOrStore(key{value.Type(), a}, field.Index)
	}
	return value.FieldByIndex(index.([]int))
}

// SetTime sets a date attribute and a time attribute, unless t is zero.
func (v Values) SetTime(dateKey, timeKey string, t time.Time) {
	if !t.IsZero() {
		v[dateKey], v[timeKey] = t.UTC().Format(time.DateOnly), t.UTC().Format("15.04.05")
	}
}

// Store sets the fields of the definition that it is pointed at, and returns the Extra that completes them: the
// values that have no field or say more than it can, as PSPROP(RFH2) does.
func Store(o Object, definition any) map[string]string {
	extra := map[string]string{}
	for a := range o.Attributes {
		value, implied := o.Value(a), a.InitialFor(o.Type())
		// The broker logs in to a directory with its LDAPPWD. Nothing uses the other passwords, so the store and its backups need
		// only that there is one.
		if a.Has(Secret) && value != "" && (a.Name != "LDAPPWD" || o.Type() != "IDPWLDAP") {
			value = Mask
		}
		if a.Field != "" && definition != nil {
			field := a.fieldOf(definition)
			inForce := value
			if a.Name == "CAPEXPRY" {
				inForce = o.ExpiryCap()
			}
			// An application's expiry may be finer than MQSC can say.
			if a.FromField(field) != inForce {
				a.toField(field, inForce)
			}
			implied = a.FromField(field)
		}
		if !a.Has(ReadOnly) && (value != implied || a.Has(Required)) {
			extra[a.Name] = value
		}
	}
	return extra
}

func (a *Attribute) unit() time.Duration {
	if a.Has(Seconds) {
		return time.Second
	}
	return time.Second / 10
}

func (a *Attribute) ordinalWords() []string {
	if a.ordinals != nil {
		return a.ordinals
	}
	return a.Words
}

// FromField takes a nil pointer for the attribute's first word, and a zero duration for its last.
func (a *Attribute) FromField(field reflect.Value) string {
	if field.Kind() == reflect.Pointer {
		if field.IsNil() {
			return a.Words[0]
		}
		field = field.Elem()
	}
	switch value := field.Interface().(type) {
	case string:
		return value
	case int:
		return strconv.Itoa(value)
	case []byte:
		digits := fmt.Sprintf("%X", value)
		return digits + a.Initial[min(len(digits), len(a.Initial)):]
	case time.Duration:
		if value == 0 && a.Words != nil {
			return a.Words[len(a.Words)-1]
		}
		return strconv.FormatInt(int64((value+a.unit()-1)/a.unit()), 10)
	case bool:
		if value {
			return a.ordinalWords()[1]
		}
		return a.ordinalWords()[0]
	}
	return a.ordinalWords()[field.Int()]
}

// toField undoes fromField, for a value that [Attribute.Read] has checked.
func (a *Attribute) toField(field reflect.Value, value string) {
	n, notNumber := strconv.Atoi(value)
	if field.Kind() == reflect.Pointer {
		field.SetZero()
		if value == a.Words[0] || notNumber != nil && field.Type().Elem().Kind() == reflect.Int {
			return
		}
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch field.Interface().(type) {
	case string:
		field.SetString(value)
	case int:
		field.SetInt(int64(n))
	case []byte:
		bytes, _ := hex.DecodeString(value)
		field.SetBytes(bytes)
	case time.Duration:
		field.SetInt(int64(n) * int64(a.unit()))
	case bool:
		field.SetBool(value == a.ordinalWords()[1])
	default:
		field.SetInt(int64(slices.Index(a.ordinalWords(), value)))
	}
}
