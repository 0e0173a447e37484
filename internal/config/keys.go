package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// checkKey refuses a key that neither the broker nor a plugin can have. A plugin checks its own section when it
// starts, but a slip of the finger in a built-in's is caught here, where the line is known.
func (c *Config) checkKey(entry Entry, builtins []Builtin) error {
	known := c.knownKeys(builtins)
	if slices.Contains(known, entry.Key) {
		return nil
	}
	nearest := Nearest(entry.Key, known)
	if section, name, _, ok := splitPluginKey(entry.Key); ok && section+"."+name != encryptionSection {
		builtIn := slices.ContainsFunc(builtins, func(b Builtin) bool { return b.Section == section && b.Name == name })
		isSlip := strings.HasPrefix(nearest, section+"."+name+".") && IsSlip(entry.Key, nearest)
		if !builtIn || !isSlip {
			return nil
		}
	}
	if i := slices.IndexFunc(known, func(key string) bool { return strings.HasPrefix(key, entry.Key+".") }); i >= 0 {
		return fmt.Errorf("%s: %q is a section, not a setting; did you mean %q?", entry.Source, entry.Key, known[i])
	}
	if strings.HasPrefix(entry.Source, variablePrefix) {
		return fmt.Errorf("%s: unknown setting %q; did you mean %s (%s)?", entry.Source, entry.Key, Variable(nearest), nearest)
	}
	return fmt.Errorf("%s: unknown setting %q; did you mean %q?", entry.Source, entry.Key, nearest)
}

func (c *Config) knownKeys(builtins []Builtin) []string {
	var keys []string
	for _, setting := range c.table {
		keys = append(keys, setting.Key)
	}
	for _, builtin := range builtins {
		keys = append(keys, builtin.Section+"."+builtin.Name+".mode")
	}
	return keys
}

// IsSlip reports whether word is meant with one letter added, dropped or changed, or with its letters out of order.
func IsSlip(word, meant string) bool {
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	return levenshtein.ComputeDistance(word, meant) <= 1 || slices.Equal(letters(word), letters(meant))
}

// Nearest returns the candidate that word was most likely meant to be. One that only lacks its section, as
// "level" does for "log.level", counts as one edit away.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	distance := func(candidate string) int {
		last := candidate[strings.LastIndex(candidate, ".")+1:]
		return min(levenshtein.ComputeDistance(word, candidate), 1+2*levenshtein.ComputeDistance(word, last))
	}
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}
