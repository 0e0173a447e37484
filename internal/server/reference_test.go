package server_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/server"
)

var update = flag.Bool("update", false, "write the sample and the manual's table from the table of settings")

const (
	samplePath = "../../configs/graftmq.yaml"
	manualPath = "../../docs/settings.md"
)

const sampleHeading = `# The broker's settings at their defaults. Use a copy with: graftmq serve --config FILE
# GRAFTMQ_* variables and flags override it; "graftmq config --config FILE" shows the outcome.
# Addresses are commented out, since --port-offset moves only those that are not set.
# A plugin's own settings go under storage.NAME, selectors.NAME, transports.NAME or auth.NAME: see docs/settings.md.
`

func loadConfig(t *testing.T, file string) *config.Config {
	t.Helper()
	c, err := server.LoadConfig(t.Context(), config.Sources{File: file})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// writeSample nests the settings whose keys start with prefix.
func writeSample(out *strings.Builder, table []config.Setting, prefix string) {
	indent := strings.Repeat("  ", strings.Count(prefix, "."))
	var sections []string
	for _, setting := range table {
		rest, within := strings.CutPrefix(setting.Key, prefix)
		name, _, nested := strings.Cut(rest, ".")
		if !within || slices.Contains(sections, name) {
			continue
		}
		if prefix == "" {
			out.WriteString("\n")
		}
		if nested {
			sections = append(sections, name)
			fmt.Fprintf(out, "%s%s:\n", indent, name)
			writeSample(out, table, prefix+name+".")
			continue
		}
		if setting.Port != 0 {
			name = "#" + name
		}
		fmt.Fprintf(out, "%s# %s\n%[1]s# Takes: %[3]s\n", indent, setting.Help, setting.Type.Accepts)
		fmt.Fprintf(out, "%s%s: %s\n", indent, name, cmp.Or(setting.DefaultText(0), `""`))
	}
}

func checkGenerated(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readText(t, path) != want {
		t.Errorf("%s differs from the table of settings; run: go test ./internal/server -run Reference -update", path)
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func TestReferenceSample(t *testing.T) {
	defaults := loadConfig(t, "")
	var sample strings.Builder
	writeSample(&sample, defaults.Table(), "")
	checkGenerated(t, samplePath, sampleHeading+sample.String())

	loaded := loadConfig(t, samplePath)
	for _, setting := range defaults.Table() {
		got := loaded.Entry(setting.Key)
		if got.Value != setting.DefaultText(0) || (got.Source == config.FromDefault) != (setting.Port != 0) {
			t.Errorf("the sample gives %+v", got)
		}
	}
}

func TestReferenceManual(t *testing.T) {
	rows := "| Key | Default | Takes | Meaning |\n|---|---|---|---|\n"
	for _, setting := range loadConfig(t, "").Table() {
		value := setting.DefaultText(0)
		if value != "" {
			value = "`" + value + "`"
		}
		rows += fmt.Sprintf("| `%s` | %s | %s | %s |\n", setting.Key, value, setting.Type.Accepts, setting.Help)
	}
	table, manual := regexp.MustCompile(`(?m)^\| Key \| Default .*\n(\|.*\n)*`), readText(t, manualPath)
	if !table.MatchString(manual) {
		t.Fatalf("%s has no table of settings", manualPath)
	}
	checkGenerated(t, manualPath, table.ReplaceAllLiteralString(manual, rows))
}
