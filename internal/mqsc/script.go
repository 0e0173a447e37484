// Package mqsc is IBM MQ's command language without its meaning: it splits scripts into commands, parses and
// quotes them, and reports their replies as runmqsc does. Package admin says what the commands do.
package mqsc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxCommandBytes bounds a line, and a command once its lines are joined.
const MaxCommandBytes = 128 << 10

// A Statement is one command of a script, with its lines joined.
type Statement struct {
	// Line is where it starts, counting from 1.
	Line int
	// Text is empty when the statement only carries a warning. Past MaxCommandBytes it is cut short, though not
	// so short that Parse accepts it.
	Text    string
	Warning string
}

// A splitter turns lines into statements. Its zero value is ready for line 1.
type splitter struct {
	line, start int
	text        strings.Builder
	// continuation is the '+' or '-' that ended the previous line, if one did.
	continuation byte
	quoted       bool
	depth        int
}

// continuing reports whether the next line belongs to a command that has already started.
func (s *splitter) continuing() bool { return s.continuation != 0 }

// add takes the next line and returns the statements that it completes.
func (s *splitter) add(line string) []Statement {
	s.line++
	// Files that were joined have a byte order mark where each began.
	line = strings.TrimRightFunc(strings.TrimPrefix(line, "\ufeff"), unicode.IsSpace)
	trimmed := strings.TrimLeftFunc(line, unicode.IsSpace)
	switch {
	// An indented star inside a value is a generic name or part of a string.
	case strings.HasPrefix(line, "*"), strings.HasPrefix(trimmed, "*") && !s.quoted && s.depth == 0:
		return nil
	case trimmed == "":
		return s.interrupt("a blank line")
	case trimmed[0] == '#' && !s.continuing():
		return []Statement{{Line: s.line, Warning: "skipped a line that starts with #; an MQSC comment starts with *"}}
	case s.continuation != '-':
		line = trimmed
	}

	if !s.continuing() {
		s.start = s.line
	}
	s.continuation = 0
	var done []Statement
	// The middle of an overlong line has been dropped, so nothing in it can be trusted to start a command.
	for len(line) <= MaxCommandBytes {
		end := s.findSemicolon(line)
		if end < 0 {
			break
		}
		s.append(line[:end])
		done = append(done, s.finish()...)
		s.start = s.line
		line = strings.TrimLeftFunc(line[end+1:], unicode.IsSpace)
		if line == "" || line[0] == '*' {
			return done
		}
	}
	if last := line[len(line)-1]; last == '+' || last == '-' {
		s.continuation = last
		s.append(line[:len(line)-1])
		return done
	}
	s.append(line)
	return append(done, s.finish()...)
}

// end returns the command that the input stopped in the middle of, if any.
func (s *splitter) end() []Statement { return s.interrupt("the end of the script") }

func (s *splitter) interrupt(by string) []Statement {
	if !s.continuing() {
		return nil
	}
	warning := fmt.Sprintf("the command's last line ends in %c, but %s follows, so the command ends there", s.continuation, by)
	done := s.finish()
	for i := range done {
		done[i].Warning = warning
	}
	return done
}

// findSemicolon follows quotes and parentheses up to the first semicolon that is outside a string.
func (s *splitter) findSemicolon(line string) int {
	for i := range len(line) {
		switch c := line[i]; {
		case c == '\'':
			s.quoted = !s.quoted
		case s.quoted:
		case c == '(':
			s.depth++
		case c == ')':
			s.depth--
		case c == ';':
			return i
		}
	}
	return -1
}

func (s *splitter) append(part string) {
	s.text.WriteString(part[:min(len(part), MaxCommandBytes+1-s.text.Len())])
}

func (s *splitter) finish() []Statement {
	statement := Statement{Line: s.start, Text: s.text.String()}
	*s = splitter{line: s.line}
	if len(statement.Text) <= MaxCommandBytes {
		statement.Text = strings.TrimSpace(statement.Text)
	}
	if statement.Text == "" {
		return nil
	}
	return []Statement{statement}
}

// Statements reads a script, in UTF-8 or in whatever its byte order mark says, as its commands are asked for.
func Statements(script io.Reader) iter.Seq2[Statement, error] {
	lines := bufio.NewReader(transform.NewReader(script, encoding.BOMOverride(transform.Nop)))
	return Split(func(bool) (string, error) { return readLine(lines) })
}

// Split makes statements of the lines that next returns until io.EOF, which may come with a last line. It tells
// next whether the line continues a command.
func Split(next func(continuing bool) (string, error)) iter.Seq2[Statement, error] {
	return func(yield func(Statement, error) bool) {
		var lines splitter
		for ended := false; !ended; {
			line, err := next(lines.continuing())
			ended = errors.Is(err, io.EOF)
			if err != nil && !ended {
				yield(Statement{}, fmt.Errorf("reading line %d: %w", lines.line+1, err))
				return
			}
			var statements []Statement
			if line != "" || !ended {
				statements = lines.add(line)
			}
			if ended {
				statements = append(statements, lines.end()...)
			}
			for _, statement := range statements {
				if !yield(statement, nil) {
					return
				}
			}
		}
	}
}

// readLine keeps only the start and the end of an overlong line, which say whether it is a comment or continued.
func readLine(r *bufio.Reader) (string, error) {
	var line []byte
	for {
		c, err := r.ReadByte()
		if err != nil || c == '\n' || c == '\r' && !lineFeedFollows(r) {
			return string(line), err
		}
		if line = append(line, c); len(line) > 3*MaxCommandBytes {
			line = append(line[:MaxCommandBytes], line[len(line)-MaxCommandBytes:]...)
		}
	}
}

// lineFeedFollows tells CRLF, and the CRCRLF of a file that was converted twice, from a CR that ends a line alone.
func lineFeedFollows(r *bufio.Reader) bool {
	next, _ := r.Peek(1)
	if string(next) == "\r" {
		next, _ = r.Peek(2)
	}
	return bytes.HasSuffix(next, []byte("\n"))
}
