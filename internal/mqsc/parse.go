package mqsc

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Command is a verb, the object that it is about, and parameters. Keywords are in upper case.
type Command struct {
	Verb string
	// Object has no Key when the verb stands alone.
	Object Param
	Params []Param
}

// A Param is a keyword, with the values in its parentheses if it has any.
type Param struct {
	Key string
	// Values is nil for a keyword that stands alone.
	Values []Value
	// Column counts characters from 1, in the joined command.
	Column int
}

// A Value is one item between parentheses. A blank one has no Text.
type Value struct {
	Text string
	// Typed is what an unquoted value looked like before it was folded to upper case.
	Typed string
}

// Folded reports whether leaving out the quotes changed the value.
func (v Value) Folded() bool { return v.Typed != "" && v.Typed != v.Text }

// A SyntaxError says what is wrong with a command, and where.
type SyntaxError struct {
	Column int
	Detail string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("Syntax error at column %d: %s", e.Column, e.Detail)
}

// Errorf makes a [*SyntaxError] that points at p.
func (p Param) Errorf(format string, args ...any) error {
	return &SyntaxError{Column: p.Column, Detail: fmt.Sprintf(format, args...)}
}

// Parse reads one command whose lines have been joined. It knows no keywords. Its errors are [*SyntaxError], and
// never repeat a value, which might be a password.
func Parse(text string) (Command, error) {
	p := parser{rest: text, column: 1}
	if len(text) > MaxCommandBytes {
		return Command{}, p.errorf("the command is longer than the limit of %d bytes", MaxCommandBytes)
	}
	for i, r := range text {
		if _, size := utf8.DecodeRuneInString(text[i:]); r == utf8.RuneError && size == 1 || r == 0 {
			p.advance(i)
			return Command{}, p.errorf("byte 0x%02X is not UTF-8 text; save the script as UTF-8", text[i])
		}
	}
	p.rest = strings.TrimSuffix(strings.TrimRightFunc(text, unicode.IsSpace), ";")

	var params []Param
	seen := map[string]bool{}
	for p.skipSeparators(); p.rest != ""; p.skipSeparators() {
		param, err := p.param()
		if err != nil {
			return Command{}, err
		}
		if seen[param.Key] {
			return Command{}, param.Errorf("%s is given twice", param.Key)
		}
		// The verb and the object may share their keyword with an attribute.
		seen[param.Key] = len(params) >= 2
		params = append(params, param)
	}
	if len(params) == 0 {
		return Command{}, p.errorf("there is no command")
	}
	if params[0].Values != nil {
		return Command{}, params[0].Errorf("%s(...) cannot start a command; if it continues one, end the line before it with +", params[0].Key)
	}
	command := Command{Verb: params[0].Key, Object: Param{Column: p.column}}
	if len(params) > 1 {
		command.Object, command.Params = params[1], params[2:]
	}
	return command, nil
}

type parser struct {
	rest   string
	column int
}

func (p *parser) errorf(format string, args ...any) error {
	return Param{Column: p.column}.Errorf(format, args...)
}

func (p *parser) advance(bytes int) string {
	taken := p.rest[:bytes]
	p.rest = p.rest[bytes:]
	p.column += utf8.RuneCountInString(taken)
	return taken
}

func (p *parser) takeWhile(accept func(rune) bool) string {
	return p.advance(len(p.rest) - len(strings.TrimLeftFunc(p.rest, accept)))
}

func (p *parser) take(prefix string) bool {
	found := strings.HasPrefix(p.rest, prefix)
	if found {
		p.advance(len(prefix))
	}
	return found
}

func (p *parser) skipSeparators() { p.takeWhile(isSeparator) }

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

func isWord(r rune) bool { return !isSeparator(r) && !strings.ContainsRune(`()';"‘’“”`, r) }

func (p *parser) param() (Param, error) {
	param := Param{Column: p.column}
	param.Key = strings.ToUpper(p.takeWhile(isWord))
	switch {
	case param.Key == "":
		return param, p.errorf("expected a keyword, found %q", p.next())
	case param.Key[0] == '*' || param.Key[0] == '#':
		return param, param.Errorf("a comment needs a line of its own that starts with *")
	case param.Key == "+" || param.Key == "-":
		return param, param.Errorf("%s continues a command only as the last character of a line", param.Key)
	}
	p.skipSeparators()
	if !p.take("(") {
		return param, nil
	}
	param.Values = []Value{}
	for p.skipSeparators(); !p.take(")"); p.skipSeparators() {
		value, err := p.value(param)
		if err != nil {
			return param, err
		}
		param.Values = append(param.Values, value)
	}
	// An empty namelist is the one place where MQ allows empty parentheses.
	if len(param.Values) == 0 && param.Key != "NAMES" {
		return param, param.Errorf("%s() has no value; a blank one is written %s(' ')", param.Key, param.Key)
	}
	return param, nil
}

func (p *parser) next() rune {
	r, _ := utf8.DecodeRuneInString(p.rest)
	return r
}

func (p *parser) value(of Param) (Value, error) {
	switch {
	case p.take("'"):
		text, err := p.quoted(of)
		if strings.Trim(text, " ") == "" {
			text = ""
		}
		return Value{Text: text}, err
	case p.take("X'") || p.take("x'"):
		digits, err := p.quoted(of)
		if err != nil {
			return Value{}, err
		}
		text, err := hex.DecodeString(digits)
		if err != nil || !utf8.Valid(text) {
			return Value{}, of.Errorf("X'...' in %s must be UTF-8 text as pairs of hexadecimal digits", of.Key)
		}
		return Value{Text: string(text)}, nil
	}
	if word := p.takeWhile(isWord); word != "" {
		return Value{Text: strings.ToUpper(word), Typed: word}, nil
	}
	switch {
	case p.rest == "":
		return Value{}, of.Errorf("the parenthesis after %s is never closed", of.Key)
	case p.next() == '(':
		return Value{}, p.errorf("%s has a parenthesis inside its own; close the first, or put the value in single quotes", of.Key)
	}
	return Value{}, p.errorf("%q in %s must be inside plain single quotes ('), which are MQSC's only quotes", p.next(), of.Key)
}

func (p *parser) quoted(of Param) (string, error) {
	var text strings.Builder
	for {
		text.WriteString(p.takeWhile(func(r rune) bool { return r != '\'' }))
		if !p.take("'") {
			return "", of.Errorf("the quote in %s is never closed; a quote inside a string is written twice", of.Key)
		}
		if !p.take("'") {
			return text.String(), nil
		}
		text.WriteByte('\'')
	}
}

// Quote writes text as a value that Parse reads back unchanged from a line of a script. What quotes cannot hold,
// which is control characters or nothing but blanks, is written in hexadecimal as X'...'.
func Quote(text string) string {
	switch {
	case text == "":
		return "' '"
	case strings.Trim(text, " ") == "" || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Sprintf("X'%X'", text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
