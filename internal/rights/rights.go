// Package rights has the terms in which the broker asks what a user may do, and words the refusals. Package auth knows the answers.
package rights

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Principal is who a session acts for.
type Principal struct {
	// User is empty for a client that gave no login.
	User string
	// Unrestricted may do everything, and the [Authority] is not asked.
	Unrestricted bool
	// Anonymous marks a client that is unrestricted only because the broker asks for no login.
	Anonymous bool
}

// A Right is something that a user may be granted on an object, spelled as in SET AUTHREC.
type Right string

// The rights that applications need. Administration checks others too.
const (
	Connect   Right = "CONNECT"
	Publish   Right = "PUB"
	Subscribe Right = "SUB"
	Resume    Right = "RESUME"
	Control   Right = "CTRL"
	Put       Right = "PUT"
	Get       Right = "GET"
	Browse    Right = "BROWSE"
	Delete    Right = "DLT"
)

// An Object is something that rights are granted on. Type is spelled as OBJTYPE is.
type Object struct {
	Type, Name string
}

// The types of object that applications use.
const (
	ObjectBroker = "QMGR"
	ObjectQueue  = "QUEUE"
	ObjectTopic  = "TOPIC"
)

// Queue is the object of that name.
func Queue(name string) Object { return Object{ObjectQueue, name} }

func (o Object) String() string { return o.Type + "(" + o.Name + ")" }

// An Authority knows users' rights, and keeps the audit log. Its methods may run under the broker's lock, so they neither
// wait nor call the broker.
type Authority interface {
	// Load is given every stored record as the broker opens, before anything is asked.
	Load(records []format.Record)
	Allows(user string, right Right, object Object) bool
	// IsOpen reports whether a client with no login may do everything.
	IsOpen() bool
	// Refused is told of each refusal that reaches a client.
	Refused(user string, refusal error)
	// Changed is told when an application replaces a subscription.
	Changed(user, what string)
}

// Nobody is the [Authority] that grants nothing.
type Nobody struct{}

// Load implements [Authority].
func (Nobody) Load([]format.Record) {}

// Allows implements [Authority].
func (Nobody) Allows(string, Right, Object) bool { return false }

// IsOpen implements [Authority].
func (Nobody) IsOpen() bool { return false }

// Refused implements [Authority].
func (Nobody) Refused(string, error) {}

// Changed implements [Authority].
func (Nobody) Changed(_, _ string) {}

// Check returns a ReasonNotAuthorized error unless who has the right on one of the objects. purpose, if any, says what
// the right was wanted for.
func Check(authority Authority, who Principal, right Right, purpose func() string, objects ...Object) error {
	if who.Unrestricted || slices.ContainsFunc(objects, func(o Object) bool { return authority.Allows(who.User, right, o) }) {
		return nil
	}
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.String()
	}
	var wantedFor, profile string
	if purpose != nil {
		wantedFor = " for " + purpose()
	}
	if objects[0].Type != ObjectBroker {
		profile = "PROFILE(" + validate.Quote(objects[0].Name) + ") "
	}
	return sdk.Errorf(sdk.ReasonNotAuthorized, "user %q lacks %s%s on %s; grant it with SET AUTHREC %sOBJTYPE(%s) PRINCIPAL(%s) AUTHADD(%s)",
		who.User, right, wantedFor, strings.Join(names, ", "), profile, objects[0].Type, validate.Quote(who.User), right)
}
