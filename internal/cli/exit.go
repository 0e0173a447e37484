package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/sdk"
)

// An exitStatus, returned as an error, ends a command that has already said all it has to say.
type exitStatus int

const (
	exitFailed  exitStatus = 1
	exitUsage   exitStatus = 2
	exitWarning exitStatus = 3
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// report prints a command's error and returns its exit status.
func (a *app) report(command *cobra.Command, err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err == nil || isClosedPipe(err) {
		return 0
	}
	a.printError(err)
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(a.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		return int(exitUsage)
	}
	return int(exitFailed)
}

// printError starts with the reason code if err has one, and otherwise with the program's name.
func (a *app) printError(err error) {
	text := config.MaskPasswords(strings.TrimSpace(err.Error()))
	if errors.Is(err, context.Canceled) {
		text = strings.Replace(text, context.Canceled.Error(), "interrupted", 1)
	}
	prefix := "graftmq: "
	if reason, ok := errors.AsType[sdk.Reason](err); ok {
		prefix = reason.Error() + ": "
		text = strings.Replace(text, prefix, "", 1)
	}
	fmt.Fprintln(a.Stderr, prefix+text)
}
