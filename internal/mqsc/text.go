package mqsc

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
)

const (
	columnWidth = 40
	// maxEcho keeps a runaway line from flooding the transcript.
	maxEcho = 2048
)

// A TextReporter prints replies as runmqsc does.
type TextReporter struct {
	out *bufio.Writer
	// echo rewrites a command for the transcript. It is nil at a prompt.
	echo     func(string) string
	commands int
	line     int
}

// NewTranscript reports a script: each command as echo rewrites it, then its replies, with the script's line on
// those that need attention.
func NewTranscript(out io.Writer, echo func(command string) string) *TextReporter {
	return &TextReporter{out: bufio.NewWriter(out), echo: echo}
}

// NewDialogue reports to someone who has just typed the command.
func NewDialogue(out io.Writer) *TextReporter { return &TextReporter{out: bufio.NewWriter(out)} }

// Begin implements [Reporter].
func (t *TextReporter) Begin(s Statement) error {
	t.commands++
	t.line = s.Line
	if t.echo == nil {
		return nil
	}
	_, err := fmt.Fprintf(t.out, "%6d : %.*s\n", t.commands, maxEcho, printable(t.echo(s.Text)))
	return err
}

// Reply implements [Reporter].
func (t *TextReporter) Reply(r sdk.Reply) error {
	for _, object := range r.Objects {
		fmt.Fprintf(t.out, "%s: %s\n", r.ID, printable(r.Message))
		t.columns(object)
	}
	switch {
	case !r.OK && r.ID != SyntaxErrorID:
		fmt.Fprintf(t.out, "%s: %s%v: %s\n", r.ID, t.place(), r.Reason, printable(r.Message))
	case !r.OK:
		fmt.Fprintf(t.out, "%s: %s%s\n", r.ID, t.place(), printable(r.Message))
	case len(r.Objects) == 0 && r.ID != "":
		fmt.Fprintf(t.out, "%s: %s\n", r.ID, printable(r.Message))
	}
	for _, warning := range r.Warnings {
		t.warn(warning)
	}
	return t.out.Flush()
}

// End implements [Reporter].
func (t *TextReporter) End() error { return t.out.Flush() }

// Skipped implements [Reporter].
func (t *TextReporter) Skipped(s Statement) error {
	t.line = s.Line
	t.warn(s.Warning)
	return t.out.Flush()
}

func (t *TextReporter) warn(warning string) {
	fmt.Fprintf(t.out, "Warning: %s%s\n", t.place(), printable(warning))
}

func (t *TextReporter) place() string {
	if t.echo == nil {
		return ""
	}
	return fmt.Sprintf("line %d: ", t.line)
}

// columns prints two attributes to a line, and gives one that is too wide for a column a line of its own.
func (t *TextReporter) columns(object []sdk.Attribute) {
	fits := func(cell string) bool { return utf8.RuneCountInString(cell) < columnWidth-1 }
	for i := 0; i < len(object); i++ {
		left := cell(object[i])
		if i+1 < len(object) && fits(left) {
			if right := cell(object[i+1]); fits(right) {
				fmt.Fprintf(t.out, "   %-*s%s\n", columnWidth, left, right)
				i++
				continue
			}
		}
		fmt.Fprintf(t.out, "   %s\n", left)
	}
}

func cell(a sdk.Attribute) string {
	switch {
	case a.Bare:
		return a.Value
	case a.Value == "":
		return a.Key + "( )"
	}
	return a.Key + "(" + printable(a.Value) + ")"
}

// printable shows control characters as dots, as runmqsc does, so that a name chosen by a client can neither forge a
// line of output nor drive the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case unicode.IsControl(r):
			return '.'
		}
		return r
	}, text)
}
