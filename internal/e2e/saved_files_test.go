package e2e_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// savings are the ways in which editors and people change a file without meaning to.
var savings = map[string]func(string) string{
	"clean":           replacing(),
	"CRLF":            replacing("\n", "\r\n"),
	"BOM":             func(s string) string { return "\ufeff" + s },
	"joined BOMs":     func(s string) string { return "\ufeff" + strings.Replace(s, "\n", "\n\ufeff", 1) },
	"blank lines":     func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n") + " \n" },
	"trailing blanks": replacing("\n", " \t\n"),
	"no last newline": strings.TrimSpace,
	"tabs":            replacing(" ", "\t"),
	"tab indents":     replacing("\n  ", "\n\t"),
	"no-break space":  replacing("data: ", "data:\u00a0"),
	"lower case":      replacing("DEFINE", "define", "QLOCAL(A)", "qlocal(a)", "DESCR", "descr"),
	"capital keys":    replacing(`"body"`, `"Body"`, "data:", "Data:"),
	"capital values":  replacing("json", "JSON", "false", "FALSE"),
	"UTF-16": func(s string) string {
		s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		return s
	},
	"Windows-1252": func(s string) string {
		s, _ = charmap.Windows1252.NewEncoder().String(s)
		return s
	},
}

// eachSaving expects read to give the clean result for every saving but those in refusals, where it names the cause.
func eachSaving(t *testing.T, clean, want string, refusals map[string]string, read func(path string) brokertest.Outcome) {
	for name, save := range savings {
		path := filepath.Join(t.TempDir(), "saved")
		if err := os.WriteFile(path, []byte(save(clean)), 0o600); err != nil {
			t.Fatal(err)
		}
		got := read(path)
		if cause, refused := refusals[name]; refused {
			if got.Status == 0 || !strings.Contains(got.Stdout+got.Stderr, cause) {
				t.Errorf("%s: want a refusal that says %s, got %+v", name, cause, got)
			}
		} else if got.Status != 0 || !regexp.MustCompile(want).MatchString(got.Stdout) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestMQSCAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{})
	const script = "DEFINE QLOCAL(B) REPLACE\nDEFINE QLOCAL(A) DESCR('Crème/Brûlée') REPLACE\n* Façade\n  DISPLAY QLOCAL(A) DESCR\n"
	eachSaving(t, script, `\bDESCR\(Crème/Brûlée\)`, map[string]string{"Windows-1252": "UTF-8"}, func(path string) brokertest.Outcome {
		b.MQSC("DEFINE QLOCAL(A) REPLACE")
		return b.CLI("", "mqsc", path)
	})
}

func TestYAMLAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	b := brokertest.New(t, brokertest.Options{})
	const settings = "data: Crème/Brûlée\nlog:\n  format: json\nconsole:\n  enabled: false\n"
	refusals := map[string]string{
		"tabs": "not tabs", "tab indents": "not tabs", "capital keys": `did you mean "data"?`, "Windows-1252": "UTF-8",
		"no-break space": "line 1 has a no-break space", "joined BOMs": `unknown setting "\ufefflog.format"`,
	}
	eachSaving(t, settings, `(?is)data\W+Crème/Brûlée\s.*log.format\W+json.*console.enabled\W+false`, refusals, func(path string) brokertest.Outcome {
		return b.CLI("", "config", "--config", path)
	})
}

func TestJSONLinesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q)"})
	const lines = `{"body": "Crème", "props": {"é": 5}}` + "\n" + `{"body": "Brûlée", "props": {"é": 5.0}}` + "\n  " + `{"body": "no"}` + "\n"
	refusals := map[string]string{"UTF-16": "UTF-16", "Windows-1252": "line 1: it is not UTF-8"}
	eachSaving(t, lines, `^Crème\nBrûlée\n$`, refusals, func(path string) brokertest.Outcome {
		b.MQSC("CLEAR QLOCAL(Q)")
		saved, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if put := b.CLI(string(saved), "put", "Q", "--jsonl"); put.Status != 0 {
			return put
		}
		return b.CLI("", "get", "Q", "--selector", "é = 5")
	})
}
