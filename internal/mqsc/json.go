package mqsc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/graftmq/graftmq/sdk"
)

// A JSONReporter prints one JSON object a line for each command. It writes objects as they arrive, so the outcome,
// which is known only at the end, follows them when a DISPLAY needs more than one reply.
type JSONReporter struct {
	out *bufio.Writer
	// notes takes the warnings that belong to no command.
	notes io.Writer

	line int
	// held is the latest reply, with the warnings of all so far.
	held    sdk.Reply
	written int
}

// NewJSON reports commands to out, and lines that were skipped to notes.
func NewJSON(out, notes io.Writer) *JSONReporter {
	return &JSONReporter{out: bufio.NewWriter(out), notes: notes}
}

// Begin implements [Reporter].
func (j *JSONReporter) Begin(s Statement) error {
	j.line, j.held, j.written = s.Line, sdk.Reply{Warnings: []string{}}, 0
	_, err := fmt.Fprintf(j.out, `{"line":%d,`, j.line)
	return err
}

// Reply implements [Reporter].
func (j *JSONReporter) Reply(r sdk.Reply) error {
	if j.written == 0 && len(j.held.Objects) > 0 {
		fmt.Fprint(j.out, `"objects":[`)
	}
	j.objects()
	r.Warnings = append(j.held.Warnings, r.Warnings...)
	j.held = r
	// A buffered writer keeps its first error.
	_, err := j.out.Write(nil)
	return err
}

// End implements [Reporter].
func (j *JSONReporter) End() error {
	outcome := fmt.Sprintf(`"ok":%t,"id":%s,"reason":%d,"message":%s,"warnings":%s`,
		j.held.OK, encode(j.held.ID), int(j.held.Reason), encode(j.held.Message), encode(j.held.Warnings))
	before, after := outcome+`,"objects":[`, "]}\n"
	if j.written > 0 {
		before, after = "", "],"+outcome+"}\n"
	}
	fmt.Fprint(j.out, before)
	j.objects()
	fmt.Fprint(j.out, after)
	return j.out.Flush()
}

// Skipped implements [Reporter].
func (j *JSONReporter) Skipped(s Statement) error {
	_, err := fmt.Fprintf(j.notes, "Warning: line %d: %s\n", s.Line, s.Warning)
	return err
}

func (j *JSONReporter) objects() {
	for _, object := range j.held.Objects {
		if j.written++; j.written > 1 {
			fmt.Fprint(j.out, ",")
		}
		fmt.Fprint(j.out, "{")
		for i, attribute := range object {
			if i > 0 {
				fmt.Fprint(j.out, ",")
			}
			fmt.Fprintf(j.out, "%s:%s", encode(attribute.Key), encode(attribute.Value))
		}
		fmt.Fprint(j.out, "}")
	}
}

// encode leaves < and > alone, since selectors are full of them.
func encode[T string | []string](value T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Strings always encode.
	return bytes.TrimSpace(text.Bytes())
}
