package schema

import (
	"cmp"
	"slices"
	"strings"
)

// A Kind is a family of objects that share their names, such as queues, or one sort of status. The kinds, in the
// table_*.go files, are the attribute table that every command, dump, completion and the reference page read.
type Kind struct {
	// Keyword is how commands name the kind, and NameKey how DISPLAY labels a name if that differs.
	Keyword, NameKey string
	Noun             string
	// NameLength bounds a name, and is zero when a name is any text.
	NameLength int
	// TypeKey is the attribute that splits the kind into types.
	TypeKey string
	// Copies names, for each type, the object that a new one starts as.
	Copies map[string]string
	// Inert says why objects of this kind have no effect, if they have none.
	Inert string
	// GuardedBy is the OBJTYPE whose authority records apply, if it is not the keyword.
	GuardedBy string

	// These are the numbers of MQ's messages.
	Created, Changed, Deleted, Displayed int
	// Heading is the text that DISPLAY prints above each object.
	Heading string

	Attributes []Attribute
	// ByKeyword finds an attribute by any of its spellings.
	ByKeyword map[string]*Attribute
}

// define puts a kind's attributes in the order of DISPLAY, which is the summary and then the alphabet.
func define(k Kind, attributes ...[]Attribute) *Kind {
	k.NameKey = cmp.Or(k.NameKey, k.Keyword)
	k.GuardedBy = cmp.Or(k.GuardedBy, k.Keyword)
	k.Attributes = slices.Concat(attributes...)
	slices.SortStableFunc(k.Attributes, func(a, b Attribute) int {
		if a.Has(Summary) || b.Has(Summary) {
			return int(b.traits&Summary - a.traits&Summary)
		}
		return strings.Compare(a.Name, b.Name)
	})
	k.ByKeyword = index(k.Attributes)
	return &k
}

func index(attributes []Attribute) map[string]*Attribute {
	byKeyword := map[string]*Attribute{}
	for i := range attributes {
		for _, keyword := range attributes[i].Keywords() {
			byKeyword[keyword] = &attributes[i]
		}
	}
	return byKeyword
}

// Find returns the attribute that a keyword names, or nil.
func (k *Kind) Find(keyword string) *Attribute {
	if keyword == "TARGQ" {
		keyword = "TARGET"
	}
	return k.ByKeyword[keyword]
}

// Names lists the attributes to suggest and complete, which leaves out the [Foreign] ones.
func (k *Kind) Names() []string {
	var names []string
	for _, a := range k.Attributes {
		if !a.Has(Foreign) {
			names = append(names, a.Name)
		}
	}
	return names
}

// Definitions are the kinds that commands define, in an order where each refers mostly to those before it.
var Definitions = []*Kind{
	Namelists, Processes, AuthInfos, CommInfos, Queues, Brokers, Topics, Sessions, Subscriptions, Channels, ChannelRules, Listeners, Services,
	UserLimits, GroupLimits,
}

var (
	description = Text("DESCR", 64, "A note for people.").Is(Descriptive)
	custom      = Text("CUSTOM", 128, "Settings that MQ has no keyword for yet.")
	customCap   = Text("CUSTOM", 128, "`CAPEXPRY(n)` here acts as the attribute does, and the lower of the two applies. Anything else is only stored.").Is(Effective)

	altered = []Attribute{
		shown("ALTDATE", "The day of the last change, in UTC."),
		shown("ALTTIME", "The time of the last change, in UTC."),
	}
	created = []Attribute{
		shown("CRDATE", "The day it was made, in UTC."),
		shown("CRTIME", "The time it was made, in UTC."),
	}
)

// unkept declares what MQ's DISPLAY has and this broker has nothing for, so that a script that asks gets a blank.
func unkept(names string) []Attribute {
	attributes := ZOS(names)
	for i := range attributes {
		attributes[i].traits |= ReadOnly
	}
	return attributes
}

// ZOS declares attributes that only MQ for z/OS has.
func ZOS(names string) []Attribute {
	var attributes []Attribute
	for name := range strings.FieldsSeq(names) {
		attributes = append(attributes, Text(name, 256, "").Is(Foreign))
	}
	return attributes
}
