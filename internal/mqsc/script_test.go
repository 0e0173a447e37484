package mqsc

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func split(t testing.TB, script string) []Statement {
	var all []Statement
	for statement, err := range Statements(strings.NewReader(script)) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, statement)
	}
	return all
}

func TestStatements(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("A 'é'\r\nB\r\n")
	for name, test := range map[string]struct {
		script string
		want   []string // line, then "!" if there is a warning, then text
	}{
		"one command a line":             {"A\n\n  B  \n", []string{"1 A", "3 B"}},
		"plus skips the indentation":     {"A 'Fr+\n   ed'", []string{"1 A 'Fred'"}},
		"minus keeps the indentation":    {"A 'Fr-\n  ed'", []string{"1 A 'Fr  ed'"}},
		"joining comes before words":     {"MAX+\n  DEPTH(1) + \t\n B", []string{"1 MAXDEPTH(1) B"}},
		"a plus elsewhere is plain":      {"A(+QMNAME+)\nB", []string{"1 A(+QMNAME+)", "2 B"}},
		"comment ending in plus":         {"* note +\nA", []string{"2 A"}},
		"comments inside a command":      {"A +\n*  ALTDATE(x) +\n* it's\n  * too\n  B", []string{"1 A B"}},
		"indented star inside a value":   {"A( +\n  *)", []string{"1 A( *)"}},
		"semicolons":                     {"A; B(';');\nC +\n;\nD; * note", []string{"1 A", "1 B(';')", "2 C", "4 D"}},
		"semicolon in a continued quote": {"A('x+\n;y')", []string{"1 A('x;y')"}},
		"an open quote ends with a line": {"A('x\nB;C", []string{"1 A('x", "2 B", "2 C"}},
		"hash where a command starts":    {"# note +\nA('x/+\n#')", []string{"1! ", "2 A('x/#')"}},
		"blank line after a plus":        {"A +\n\nB", []string{"1! A", "3 B"}},
		"end of script after a plus":     {"A +\n", []string{"1! A"}},
		"BOM, CRLF and tabs":             {"\uFEFF* c\r\n\tA +\r\n\tB\r\nC", []string{"2 A B", "4 C"}},
		"CR alone":                       {"* c\rA +\r B\r\rC\r", []string{"2 A B", "5 C"}},
		"CRCRLF":                         {"A +\r\r\n B\r\r\nC", []string{"1 A B", "3 C"}},
		"UTF-16":                         {utf16, []string{"1 A 'é'", "2 B"}},
		"Latin-1 in a comment":           {"* \xa9 2020\nA", []string{"2 A"}},
	} {
		var got []string
		for _, s := range split(t, test.script) {
			got = append(got, fmt.Sprintf("%d%s %s", s.Line, strings.Repeat("!", min(1, len(s.Warning))), s.Text))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOverlongCommandIsRefusedWhole(t *testing.T) {
	for name, script := range map[string]string{
		"one line":   "A('" + strings.Repeat("x; DELETE QL(A); ", MaxCommandBytes) + "') +\n B\nNEXT",
		"many lines": "A +\n" + strings.Repeat("B(1234567890) +\n", MaxCommandBytes/10) + "C\nNEXT",
	} {
		got := split(t, script)
		if len(got) != 2 || got[1].Text != "NEXT" {
			t.Fatalf("%s: got %d statements, want the long one and NEXT", name, len(got))
		}
		if _, err := Parse(got[0].Text); err == nil || !strings.Contains(err.Error(), "longer than the limit") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReadErrorDoesNotRunHalfACommand(t *testing.T) {
	broken := errors.New("disk gone")
	for statement, err := range Statements(io.MultiReader(strings.NewReader("DELETE +\nQL(A"), iotest.ErrReader(broken))) {
		if !errors.Is(err, broken) {
			t.Errorf("got %q, %v", statement.Text, err)
		}
	}
}

func FuzzScript(f *testing.F) {
	f.Add("DEFINE QL('a''b') +\n* c +\n DESCR(X'0A') NAMES(a,b);DIS Q(*) -\r\n WHERE(A EQ ' ')\n# x")
	f.Fuzz(func(t *testing.T, script string) {
		for _, statement := range split(t, script) {
			command, err := Parse(statement.Text)
			if err != nil {
				if _, ok := errors.AsType[*SyntaxError](err); !ok {
					t.Fatalf("%v is no SyntaxError", err)
				}
				continue
			}
			for _, param := range append(command.Params, command.Object) {
				for _, value := range param.Values {
					if got := throughScript(t, value.Text); got != value.Text {
						t.Fatalf("%q came back as %q", value.Text, got)
					}
				}
			}
		}
	})
}

func throughScript(t testing.TB, text string) string {
	command, err := Parse(split(t, "DEFINE +\n  SUB("+Quote(text)+") +\n REPLACE\n")[0].Text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return command.Object.Values[0].Text
}
