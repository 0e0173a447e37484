package config

import "regexp"

const mask = "********"

var (
	secretKey = regexp.MustCompile(`(?i)password|passwd|passphrase|secret|token|credential|(api|access|private)[._-]?key`)
	// A password is also found in a URL's user part, and as a parameter of a URL or a connection string.
	urlPassword       = regexp.MustCompile(`(://[^:/]*:).*@`)
	parameterPassword = regexp.MustCompile(`(?i)((?:password|passwd|secret|token)\s*=\s*)('(?:[^'\\]|\\.)*'|[^\s&]+)`)
)

// Masked lists every setting, the table's first, with secrets hidden.
func (c *Config) Masked() []Entry {
	var entries []Entry
	for _, setting := range c.table {
		entries = append(entries, c.entries[setting.Key].masked())
	}
	for _, entry := range c.PluginEntries() {
		entries = append(entries, entry.masked())
	}
	return entries
}

func (e Entry) masked() Entry {
	if secretKey.MatchString(e.Key) && e.Value != "" {
		e.Value = mask
	}
	e.Value = parameterPassword.ReplaceAllString(e.Value, "${1}"+mask)
	e.Value = urlPassword.ReplaceAllString(e.Value, "${1}"+mask+"@")
	return e
}
