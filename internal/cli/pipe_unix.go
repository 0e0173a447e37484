//go:build !windows

package cli

import (
	"errors"
	"os"
	"syscall"
)

// isClosedPipe reports whether err comes from a write to a pipe whose reader, such as head, has had enough.
func isClosedPipe(err error) bool {
	failed, ok := errors.AsType[*os.PathError](err)
	return ok && errors.Is(failed.Err, syscall.EPIPE)
}
