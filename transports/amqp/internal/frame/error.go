package frame

import (
	"fmt"

	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// A Condition is the kind of an [Error].
type Condition string

// The conditions of the standard that the broker reports.
const (
	InternalError         Condition = "amqp:internal-error"
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	ResourceLocked        Condition = "amqp:resource-locked"
	PreconditionFailed    Condition = "amqp:precondition-failed"
	ResourceDeleted       Condition = "amqp:resource-deleted"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"
	ConnectionForced      Condition = "amqp:connection:forced"
	FramingError          Condition = "amqp:connection:framing-error"
	WindowViolation       Condition = "amqp:session:window-violation"
	HandleInUse           Condition = "amqp:session:handle-in-use"
	UnattachedHandle      Condition = "amqp:session:unattached-handle"
	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"
	UnknownTransaction    Condition = "amqp:transaction:unknown-id"
	TransactionRollback   Condition = "amqp:transaction:rollback"
)

// An Error is a failure as a peer is told of it.
type Error struct {
	Condition   Condition
	Description string
	// Info is a map, or null.
	Info codec.Value
}

// Errorf makes an [*Error].
func Errorf(condition Condition, format string, args ...any) error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return string(e.Condition) + ": " + e.Description }

// write writes a null for a nil Error.
func (e *Error) write(w *codec.Writer) {
	if w.Present(e != nil) {
		w.List(codec.Error)
		w.Symbol(string(e.Condition))
		w.String(e.Description)
		w.Value(e.Info)
		w.End()
	}
}

// readError leaves out the info.
func readError(v codec.Value) (*Error, bool) {
	kind, list := v.Described()
	f := list.Fields()
	e := &Error{
		Condition:   Condition(codec.Mandatory(&f, "condition", codec.Value.Text)),
		Description: codec.Optional(&f, "description", codec.Value.Text),
	}
	return e, kind == codec.Error && f.Err == nil
}
