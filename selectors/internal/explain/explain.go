// Package explain words the reason why a part of a selector said no, the same way for both engines.
package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// A Refusal is a part of a selector that is not true, and has no AND or OR to look into.
type Refusal struct {
	Text string
	// Outcome completes a sentence that starts with Text, such as "is false".
	Outcome string
	Reads   []Read
}

// A Read is a field that a Refusal looks at.
type Read struct {
	// Name is the field as the selector spells it.
	Name  string
	Field field.Field
	// Against is the type that the field is compared or computed with, or Null if that is not plain.
	Against value.Kind
}

// Describe gives the refusal with the values that it saw, and points out the usual mistakes.
func (r Refusal) Describe(s field.Source) string {
	var facts []string
	for _, read := range r.Reads {
		v := s.Value(read.Field)
		if fact := fmt.Sprintf("%s is %s%s", read.Name, v, read.hint(v, s.Message())); !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	sentence := r.Text + " " + r.Outcome
	if len(facts) == 0 {
		return sentence
	}
	return sentence + ": " + strings.Join(facts, " and ")
}

func (r Read) hint(v value.Value, m *sdk.Message) string {
	isProperty := r.Field.Place == field.InProperties
	spelt := value.OfUntyped(v.Text()).Typed().Kind
	switch {
	case v.Kind == value.String && (spelt.IsNumber() && r.Against.IsNumber() || spelt == value.Bool && r.Against == value.Bool):
		kind, suffix, cause := "boolean", "bool", ""
		if spelt == value.Int {
			kind, suffix = "number", "int"
		} else if spelt.IsNumber() {
			kind, suffix = "number", "float"
		}
		if isProperty {
			cause = fmt.Sprintf("; over STOMP or MQTT, send it as %s:%s", r.Field.Name(), suffix)
		}
		return fmt.Sprintf(" (compared with a %s, but it is text%s)", kind, cause)
	case v.Kind.IsNumber() && r.Against == value.String:
		return " (compared with a string: leave out the quotes)"
	case v.Kind == value.Null && isProperty:
		for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
			if strings.EqualFold(name, r.Field.Name()) {
				return fmt.Sprintf(" (the message has %q, and letter case counts)", name)
			}
		}
	}
	return ""
}

// Join puts together the descriptions of the alternatives of an OR.
func Join(descriptions []string) string { return strings.Join(descriptions, "; ") }
