package format

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// A layout cannot be changed once stores have it, so it must be chosen when the kind is added.
func TestEveryKindDeclaresItsKeyLayout(t *testing.T) {
	declaration, found := regexp.MustCompile(`(\w+) +Kind = '(.)'`), 0
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, kind := range declaration.FindAllSubmatch(source, -1) {
			found++
			if kind[2][0] < 'A' {
				t.Errorf("%s sorts before the letters, where an encrypted store has its records", kind[1])
			}
			if _, declared := keyLayouts[Kind(kind[2][0])]; !declared {
				t.Errorf("%s needs an entry in keyLayouts, which says what an encrypted store hides of its keys", kind[1])
			}
		}
	}
	if found < len(keyLayouts) {
		t.Errorf("the source has only %d kinds", found)
	}
}
