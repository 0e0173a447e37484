package cli

import (
	"errors"

	"golang.org/x/sys/windows"
)

// isClosedPipe reports whether err comes from a write to a pipe whose reader has had enough.
func isClosedPipe(err error) bool {
	return errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, windows.ERROR_BROKEN_PIPE)
}
