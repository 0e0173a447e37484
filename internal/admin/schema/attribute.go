package schema

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/prose"
)

// An Attribute is a row of the attribute table, or an option of a command. Its values are always held as the
// strings that DISPLAY shows.
type Attribute struct {
	Name, About string
	Form        Form
	// Low and High bound a number. For the other forms, High is the length in bytes.
	Low, High int
	// Words are the choices, or what a number may be instead.
	Words []string

	Initial string
	// InitialOf holds the types that start with another value.
	InitialOf map[string]string
	// Types are the types of queue, channel and so on that have the attribute; nil means all.
	Types  []string
	traits Trait
	// Refers is the keyword of the kind of object that the value names.
	Refers string
	// Field is where the broker keeps it. Without one the attribute is not acted on.
	Field string
	// ordinals are the words for the field's values from zero or false up, if they are not just the choices.
	ordinals []string
}

// A Form is the syntax of an attribute's value.
type Form int

const (
	FormText Form = iota
	FormNumber
	FormChoice
	// FormFlag is a keyword with no value, whose opposite starts with NO.
	FormFlag
	// FormBytes is hexadecimal, padded with zeros to its length.
	FormBytes
)

// A Trait is one way in which an attribute is special. Traits are combined as bits.
type Trait int

const (
	// ReadOnly is shown by DISPLAY and set by no command.
	ReadOnly Trait = 1 << iota
	// Fixed is set once, when the object is defined.
	Fixed
	// Summary is shown even when it is not asked for.
	Summary
	// Required must be given: an option always, an attribute unless the object that is copied has it.
	Required
	// List takes several values, and holds them joined by commas.
	List
	// Secret is never shown, dumped or logged.
	Secret
	// Seconds is a duration that is not in MQ's usual tenths of a second.
	Seconds
	// Descriptive is meant for people, so storing it is all there is to do.
	Descriptive
	// Guard is a security measure in MQ and none here.
	Guard
	// Effective is acted on, although the broker has no field for it. In a channel, that is only if it joins brokers or is a listener's.
	Effective
	// Foreign has no counterpart here, and is shown only when it is set or asked for.
	Foreign
	// Sparse is shown only when it is not at its initial value, or is asked for.
	Sparse
	// Trimmed is a name that loses its trailing blanks, as a reference does, so that ' ' is none.
	Trimmed
	// Ours is not in MQ.
	Ours
	// Inherent says whose a subscription is. LIKE does not copy it, and REPLACE keeps it unless it is given.
	Inherent
)

// The bounds that many attributes share.
const (
	MaxInt      = 999_999_999
	MaxName     = 48
	MaxLongText = 10_240
	maxMessage  = 100 << 20
)

// Text declares text of up to length bytes.
func Text(name string, length int, about string) Attribute {
	return Attribute{Name: name, Form: FormText, High: length, About: about}
}

// reference is text that names an object.
func reference(name, kind, about string) Attribute {
	a := Text(name, MaxName, about)
	a.Refers = kind
	return a
}

// Number declares an integer from low to high.
func Number(name string, initial, low, high int, about string) Attribute {
	return Attribute{Name: name, Form: FormNumber, Initial: strconv.Itoa(initial), Low: low, High: high, About: about}
}

// Choice starts as the first of its words.
func Choice(name, words, about string) Attribute {
	a := Attribute{Name: name, Form: FormChoice, Words: strings.Fields(words), About: about}
	return a.starting(a.Words[0])
}

// Toggle is a flag that starts as NO followed by its name.
func Toggle(name, about string) Attribute {
	return Attribute{Name: name, Form: FormFlag, Words: []string{"NO" + name, name}, Initial: "NO" + name, About: about}
}

func byteString(name string, length int, about string) Attribute {
	return Attribute{Name: name, Form: FormBytes, High: length, Initial: strings.Repeat("00", length), About: about}
}

// Word is an option that is given or not, and has no opposite.
func Word(name, about string) Attribute {
	return Attribute{Name: name, Form: FormFlag, Words: []string{name}, About: about}
}

// shown is text that only DISPLAY knows.
func shown(name, about string) Attribute { return Text(name, MaxLongText, about).Is(ReadOnly) }

// counted is a number that only DISPLAY knows.
func counted(name, about string) Attribute { return Number(name, 0, 0, MaxInt, about).Is(ReadOnly) }

// Is returns the attribute with more traits.
func (a Attribute) Is(traits Trait) Attribute {
	a.traits |= traits
	return a
}

func (a Attribute) in(field string) Attribute {
	a.Field = field
	return a
}

func (a Attribute) counting(words string) Attribute {
	a.ordinals = strings.Fields(words)
	return a
}

func (a Attribute) of(types string) Attribute {
	a.Types = strings.Fields(types)
	return a
}

// or lets a number be one of words instead, and start as the first.
func (a Attribute) or(words string) Attribute {
	a.Words = strings.Fields(words)
	return a.starting(a.Words[0])
}

func (a Attribute) starting(value string) Attribute {
	a.Initial = value
	return a
}

func (a Attribute) startingFor(types, value string) Attribute {
	if a.InitialOf == nil {
		a.InitialOf = map[string]string{}
	}
	for typ := range strings.FieldsSeq(types) {
		a.InitialOf[typ] = value
	}
	return a
}

// Has reports whether the attribute has any of the traits.
func (a *Attribute) Has(traits Trait) bool { return a.traits&traits != 0 }

// AppliesTo reports whether objects of a type have the attribute.
func (a *Attribute) AppliesTo(typ string) bool {
	return a.Types == nil || slices.Contains(a.Types, typ)
}

// InitialFor is the value that objects of a type start with.
func (a *Attribute) InitialFor(typ string) string {
	if value, ok := a.InitialOf[typ]; ok {
		return value
	}
	return a.Initial
}

// Keywords are the ways that a command can spell the attribute.
func (a *Attribute) Keywords() []string {
	if a.Form == FormFlag {
		return a.Words
	}
	return []string{a.Name}
}

// Read checks what a command gives for the attribute, and returns it as DISPLAY would show it.
func (a *Attribute) Read(p mqsc.Param) (string, error) {
	switch {
	case a.Form == FormFlag && p.Values != nil:
		return "", p.Errorf("%s takes no value; write %s", p.Key, prose.Alternatives(a.Words))
	case a.Form == FormFlag:
		return p.Key, nil
	case p.Values == nil:
		return "", p.Errorf("%s needs a value in parentheses: %s", p.Key, a.Accepts())
	case len(p.Values) > 1 && !a.Has(List) && a.Form == FormText:
		return "", p.Errorf("%s takes one value; put it in single quotes if it has blanks or commas", p.Key)
	case len(p.Values) > 1 && !a.Has(List):
		return "", p.Errorf("%s takes one value: %s", p.Key, a.Accepts())
	}
	var items []string
	for _, value := range p.Values {
		item, ok := a.normalize(value.Text)
		if !ok {
			return "", p.Errorf("%s must be %s%s", p.Key, a.Accepts(), Suggest(value.Text, a.Words))
		}
		if item != "" {
			items = append(items, item)
		}
	}
	return strings.Join(items, ","), nil
}

func (a *Attribute) normalize(value string) (string, bool) {
	if word := strings.ToUpper(value); slices.Contains(a.Words, word) {
		return word, true
	}
	switch a.Form {
	case FormNumber:
		n, err := strconv.Atoi(strings.TrimSpace(value))
		if err == nil && n == 0 && a.Has(Ours) && slices.Contains(a.Words, "NONE") {
			return "NONE", true
		}
		return strconv.Itoa(n), err == nil && a.Low <= n && n <= a.High
	case FormBytes:
		_, err := hex.DecodeString(value)
		padding := a.Initial[min(len(value), len(a.Initial)):]
		return strings.ToUpper(value) + padding, err == nil && len(value) <= 2*a.High
	case FormText:
		if a.Refers != "" || a.Has(Trimmed) {
			value = strings.TrimRight(value, " ")
		}
		if a.Has(List) {
			return value, !slices.ContainsFunc(SplitList(value), func(item string) bool { return item == "" || len(item) > a.High })
		}
		return value, len(value) <= a.High
	}
	return "", false
}

// Write is the attribute as a command would give it.
func (a *Attribute) Write(value string) string {
	switch {
	case a.Form == FormFlag:
		return value
	case a.Has(Secret):
		value = "'" + Mask + "'"
	case a.Form == FormText && a.Has(List) && value != "":
		value = QuoteAll(SplitList(value))
	case a.Form == FormText || value == "":
		value = mqsc.Quote(value)
	}
	return a.Name + "(" + value + ")"
}

// Accepts describes the values that the attribute takes.
func (a *Attribute) Accepts() string {
	var values string
	switch a.Form {
	case FormText:
		values = fmt.Sprintf("text of up to %d bytes", a.High)
	case FormNumber:
		values = prose.Alternatives(append([]string{fmt.Sprintf("%d to %d", a.Low, a.High)}, a.Words...))
	case FormBytes:
		values = fmt.Sprintf("up to %d pairs of hexadecimal digits", a.High)
	default:
		values = prose.Alternatives(a.Words)
	}
	if a.Has(List) {
		return "a list, each " + values
	}
	return values
}
