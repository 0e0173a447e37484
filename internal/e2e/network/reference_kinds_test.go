package network_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/storage/wal"
)

const sourceRoot = "../../.."

// sourceOf joins the Go files in a folder, but for its tests.
func sourceOf(t *testing.T, dir string) string {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	check(t, err)
	var source strings.Builder
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			data, err := os.ReadFile(path)
			check(t, err)
			source.Write(data)
		}
	}
	return source.String()
}

// captures returns what the pattern's group matches, which must be something.
func captures(t *testing.T, pattern, source string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(source, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("%s is not in the source, so this test cannot tell what kinds of record there are", pattern)
	}
	return found
}

const recordLiteral = `format\.Record\{[{\s]*Kind: +([^,}]+)`

// kindsInSource lists the first bytes of the keys, and each Kind that a package gives to a format.Record.
func kindsInSource(t *testing.T) []string {
	kinds := captures(t, `\n\t(?:Kind|Format1)\w+ +Kind = '(.)'`, sourceOf(t, filepath.Join(sourceRoot, "internal", "format")))
	check(t, filepath.WalkDir(filepath.Join(sourceRoot, "internal"), func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		source := sourceOf(t, dir)
		if !strings.Contains(source, ".ChangeRecords(") && !regexp.MustCompile(recordLiteral).MatchString(source) {
			return nil
		}
		for _, kind := range captures(t, recordLiteral, source) {
			switch {
			case kind[0] == '"':
				kinds = append(kinds, strings.Trim(kind, `"`))
			case kind == "o.Kind.Keyword":
				hasOwnKey := func(object string) bool {
					return slices.Contains([]string{"QMGR", "QUEUE", "TOPIC", "SESSION"}, object)
				}
				kinds = append(kinds, slices.DeleteFunc(captures(t, `Keyword: "(\w+)",[^}]*Changed:`, sourceOf(t, filepath.Join(dir, "schema"))), hasOwnKey)...)
			case kind == "string(k)":
				kinds = append(kinds, captures(t, `Kind\[\w+\] += "([^"]+)"`, source)...)
			default:
				kinds = append(kinds, captures(t, `\b`+regexp.QuoteMeta(kind)+` += "([^"]+)"`, source)...)
			}
		}
		return nil
	}))
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// recordKey starts the key of a format.Record.
const recordKey = 'O'

func TestReferenceStoresHaveEveryKindOfRecord(t *testing.T) {
	t.Parallel()
	stored := map[string]bool{}
	for _, path := range referenceStorePaths(t) {
		_, err := wal.Inspect(t.Context(), walFolder(filepath.Join(unpack(t, path), dataName)), func(key, value []byte) (err error) {
			var record format.Record
			stored[string(key[:1])] = true
			if key[0] == recordKey {
				err = json.Unmarshal(value, &record)
				stored[record.Kind] = true
			}
			return err
		}, func(damage error) error { return damage })
		check(t, err)
	}
	kinds := kindsInSource(t)
	for kind := range stored {
		if !slices.Contains(kinds, kind) {
			t.Errorf("a reference store has a record of kind %q, which this test does not find in the source", kind)
		}
	}
	for _, kind := range kinds {
		if !stored[kind] {
			t.Errorf("no reference store has a record of kind %q; add one to TestMakeReferenceStore, and see docs/storage.md", kind)
		}
	}
}

func walFolder(dataDir string) string { return filepath.Join(dataDir, "storage", "wal") }
