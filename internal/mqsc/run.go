package mqsc

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// SyntaxErrorID is the message id of a reply to a command that was not understood.
const SyntaxErrorID = "AMQ8405I"

// An Executor runs one command, as [sdk.Session.Command] does.
type Executor func(ctx context.Context, text string, reply func(sdk.Reply) error) error

// A Reporter is told how a script goes: for each command Begin, its replies, and End.
type Reporter interface {
	Begin(s Statement) error
	Reply(r sdk.Reply) error
	End() error
	// Skipped reports a line that is no command.
	Skipped(s Statement) error
}

// A Tally counts the commands of a script.
type Tally struct {
	Read, SyntaxErrors, Failed int
}

// OK reports whether every command succeeded.
func (t Tally) OK() bool { return t.SyntaxErrors+t.Failed == 0 }

// String is runmqsc's three summary lines.
func (t Tally) String() string {
	count := func(n int, none, one, many string) string {
		switch n {
		case 0:
			return none + ".\n"
		case 1:
			return "One " + one + ".\n"
		}
		return fmt.Sprintf("%d %s.\n", n, many)
	}
	return count(t.Read, "No MQSC commands read", "MQSC command read", "MQSC commands read") +
		count(t.SyntaxErrors, "No commands have a syntax error", "command has a syntax error", "commands have a syntax error") +
		count(t.Failed, "All valid MQSC commands were processed",
			"valid MQSC command could not be processed", "valid MQSC commands could not be processed")
}

// Run executes a script up to its end or to END, going on past commands that fail. An error means that it could
// not go on, and names the line.
func Run(ctx context.Context, script iter.Seq2[Statement, error], execute Executor, report Reporter) (Tally, error) {
	var tally Tally
	for statement, err := range script {
		switch {
		case err != nil:
			return tally, err
		case slices.Contains([]string{"END", "EXIT", "QUIT"}, strings.ToUpper(statement.Text)):
			return tally, nil
		case statement.Text == "":
			err = report.Skipped(statement)
		default:
			err = tally.run(ctx, statement, execute, report)
		}
		if err != nil {
			return tally, fmt.Errorf("line %d: %w", statement.Line, err)
		}
	}
	return tally, nil
}

func (t *Tally) run(ctx context.Context, statement Statement, execute Executor, report Reporter) error {
	if err := errors.Join(ctx.Err(), report.Begin(statement)); err != nil {
		return err
	}
	t.Read++
	var last sdk.Reply
	reply := func(r sdk.Reply) error {
		if statement.Warning != "" {
			r.Warnings = append([]string{statement.Warning}, r.Warnings...)
			statement.Warning = ""
		}
		last = r
		return report.Reply(r)
	}
	// What cannot be parsed is not sent: it may be too long, or not even text.
	_, err := Parse(statement.Text)
	if err != nil {
		err = reply(SyntaxReply(err))
	} else {
		err = execute(ctx, statement.Text, reply)
	}
	switch {
	case err != nil:
		t.Failed++
		return errors.Join(err, report.Reply(sdk.Reply{ID: "AMQ8145E", Reason: sdk.ReasonOf(err), Message: "The command was interrupted."}), report.End())
	case last.ID == SyntaxErrorID:
		t.SyntaxErrors++
	case !last.OK:
		t.Failed++
	}
	return report.End()
}

// SyntaxReply is the answer to a command that has a [*SyntaxError].
func SyntaxReply(err error) sdk.Reply {
	return sdk.Reply{ID: SyntaxErrorID, Reason: sdk.ReasonCommandFailed, Message: err.Error()}
}
