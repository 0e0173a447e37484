package behaviour

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode"

	"github.com/graftmq/graftmq/sdk"
)

func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scripts: ", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		firstLine := 1
		for script := range strings.SplitSeq(string(text), "---\n") {
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(file), firstLine), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { runScript(t, script, firstLine) })
			})
			firstLine += strings.Count(script, "\n") + 1
		}
	}
}

func runScript(t *testing.T, script string, firstLine int) {
	w := newWorld(t)
	defer w.close()
	for i, line := range strings.Split(script, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		step, want, _ := strings.Cut(line, " -> ")
		if problem := w.run(strings.TrimSpace(step), strings.TrimSpace(want)); problem != "" {
			t.Fatalf("line %d: %s\n%s", firstLine+i, line, problem)
		}
	}
}

var wordPattern = regexp.MustCompile("(`[^`]*`|[^\\s`])+")

func words(text string) []string {
	found := wordPattern.FindAllString(text, -1)
	for i, word := range found {
		found[i] = strings.ReplaceAll(word, "`", "")
	}
	return found
}

var managedPattern = regexp.MustCompile(`MANAGED\((\w+)\)`)

// run returns what was wrong with a step's outcome, or "".
func (w *world) run(step, want string) (problem string) {
	step = managedPattern.ReplaceAllStringFunc(step, func(reference string) string {
		sub, _ := w.broker.Subscription(managedPattern.FindStringSubmatch(reference)[1])
		return sub.ManagedQueue
	})
	var got []string
	var err error
	if unicode.IsUpper(rune(step[0])) {
		var reply sdk.Reply
		if reply, err = w.command(step); err == nil && want != "" && !strings.ContainsAny(want, ":!") || strings.HasPrefix(want, "warns ") {
			if err != nil || !shows(reply, want) {
				return fmt.Sprintf("got %+v", reply)
			}
			want = ""
		}
	} else {
		parts := words(step)
		if parts[0] == "inspect" {
			return w.connection(parts[1]).inspect(words(want))
		}
		err = w.step(parts[0], newArguments(w.T, parts[1:]))
	}
	if err != nil {
		got = append(got, fmt.Sprint(int(sdk.ReasonOf(err))))
	}
	if got = append(got, w.arrivals()...); !slices.Equal(got, words(want)) {
		return fmt.Sprintf("got %q (%v)", got, err)
	}
	return ""
}

var pairPattern = regexp.MustCompile(`[A-Z]+\([^)]*\)`)

// shows reports whether a reply has what is wanted. Pairs match in order; those of one object in any order.
func shows(reply sdk.Reply, want string) bool {
	if part, found := strings.CutPrefix(want, "warns "); found {
		return strings.Contains(strings.Join(reply.Warnings, "\n"), part)
	}
	pairs := pairPattern.FindAllString(want, -1)
	if len(pairs) == 0 {
		return want == "none" && len(reply.Objects) == 0
	}
	for _, object := range reply.Objects {
		var shown []string
		for _, attribute := range object {
			shown = append(shown, attribute.Key+"("+strings.TrimSpace(attribute.Value)+")")
		}
		for len(pairs) > 0 && slices.Contains(shown, pairs[0]) {
			shown = slices.DeleteFunc(shown, func(pair string) bool { return pair == pairs[0] })
			pairs = pairs[1:]
		}
	}
	return len(pairs) == 0
}
