package mqsc

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		`def ql(a.b) replace`:                    `DEF QL["A.B"] REPLACE`,
		`ALTER QLOCAL ( 'Account' ),,GET (  x);`: `ALTER QLOCAL["Account"] GET["X"]`,
		`A B('it''s') C('') D('  ') E(' x ')`:    `A B["it's"] C[""] D[""] E[" x "]`,
		`A B(x, 'y' z)C(+QMNAME+)`:               `A B["X" "y" "Z"] C["+QMNAME+"]`,
		`A B(x'610a62') NAMES()`:                 `A B["a\nb"] NAMES[]`,
		`DISPLAY SUB(*) SUB`:                     `DISPLAY SUB["*"] SUB`,
	} {
		command, err := Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		got := command.Verb
		for _, param := range append([]Param{command.Object}, command.Params...) {
			got += " " + param.Key
			if param.Values != nil {
				var values []string
				for _, value := range param.Values {
					values = append(values, value.Text)
				}
				got += fmt.Sprintf("%q", values)
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestParseNamesCauseAndColumn(t *testing.T) {
	for text, want := range map[string]string{
		``:                      "column 1: there is no command",
		`A B('é') C()`:          "column 10: C() has no value",
		`A B C(1) c(2)`:         "column 10: C is given twice",
		`A B('x)`:               "column 3: the quote in B is never closed",
		`A B(x`:                 "column 3: the parenthesis after B is never closed",
		`A B(host(1414))`:       "column 9: B has a parenthesis inside",
		`A B("x")`:              "column 5: '\"' in B must be inside plain single quotes",
		`A B(‘x’)`:              "column 5: '‘' in B must be inside plain single quotes",
		`A B(x))`:               "column 7: expected a keyword",
		`A B(x) * note`:         "column 8: a comment needs a line of its own",
		`A B(x) + C`:            "column 8: + continues a command only",
		`MAXDEPTH(5)`:           "column 1: MAXDEPTH(...) cannot start a command",
		`A B(X'FF')`:            "column 3: X'...' in B must be UTF-8",
		"A B('caf\xe9')":        "column 9: byte 0xE9 is not UTF-8",
		"A B(x); DELETE QL(X)":  "column 7: expected a keyword",
		"A\x00 \x00B\x00(\x00x": "column 2: byte 0x00",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestQuoteSurvivesAScript(t *testing.T) {
	for _, text := range []string{"", " ", "'", "''", "a;b", "x +", "-", "* x", "a\nb", "a\r", "\t", " pad ", "é\u2028", "X'00'", "(", "\x00"} {
		if got := throughScript(t, text); got != text {
			t.Errorf("%q came back as %q", text, got)
		}
	}
}
