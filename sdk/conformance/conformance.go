// Package conformance runs the checks that hold a plugin to its contract, from go test or from a command.
// The checks themselves are in a package for each kind of plugin, such as sdk/storetest.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"testing"
	"time"
)

const (
	timeLimit = 2 * time.Minute
	// cleanUpTime lets a check that has been stopped end its processes and remove its files.
	cleanUpTime = 10 * time.Second
)

// A Check tests one rule of a contract. Checks are independent of each other.
type Check struct {
	// Name states the rule, as in "a scan is in key order".
	Name string
	// Func returns nil if the plugin keeps the rule, [Skip] if the rule does not apply to it, and otherwise
	// an error that tells the plugin's author what happened and what should have.
	Func func(ctx context.Context) error
}

// A Result is the outcome of a check. It passed if Err is nil and Skipped is empty.
type Result struct {
	Name string
	// Err is why the check failed.
	Err error
	// Skipped is why the check does not apply.
	Skipped string
	Elapsed time.Duration
}

type skipError string

func (s skipError) Error() string { return "skipped: " + string(s) }

// Skip returns the error by which a check says why it does not apply.
func Skip(reason string) error { return skipError(reason) }

// Run runs the check. A panic fails it, and so does taking more than two minutes.
func (c Check) Run(ctx context.Context) Result {
	start := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("the check did not end within %v", timeLimit))
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		done <- c.Func(ctx)
	}()

	result := Result{Name: c.Name}
	select {
	case result.Err = <-done:
	case <-ctx.Done():
		select {
		case result.Err = <-done:
		case <-time.After(cleanUpTime):
		}
		result.Err = errors.Join(context.Cause(ctx), result.Err)
	}
	if reason, ok := errors.AsType[skipError](result.Err); ok && ctx.Err() == nil {
		result.Err, result.Skipped = nil, string(reason)
	}
	result.Elapsed = time.Since(start)
	return result
}

// Test runs each check as a subtest of t.
func Test(t *testing.T, checks []Check) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.Name, func(t *testing.T) {
			switch result := c.Run(t.Context()); {
			case result.Err != nil:
				t.Error(result.Err)
			case result.Skipped != "":
				t.Skip(result.Skipped)
			}
		})
	}
}
