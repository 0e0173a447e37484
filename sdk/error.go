package sdk

import (
	"errors"
	"fmt"
)

// An Error is a failure with its reason code. Detail gives the cause and the way out.
type Error struct {
	Reason Reason
	Detail string
}

// Errorf makes an [*Error].
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Reason.Error() + ": " + e.Detail }

// Unwrap returns the reason code.
func (e *Error) Unwrap() error { return e.Reason }

func (r Reason) Error() string { return fmt.Sprintf("%s (%d)", r.Name(), int(r)) }

// ReasonOf returns err's reason code: ReasonNone for nil, and ReasonUnexpected if it has none.
func ReasonOf(err error) Reason {
	if err == nil {
		return ReasonNone
	}
	if reason, ok := errors.AsType[Reason](err); ok {
		return reason
	}
	return ReasonUnexpected
}
