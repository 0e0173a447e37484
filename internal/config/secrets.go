package config

import (
	"regexp"
	"slices"
)

const mask = "********"

var (
	secretKey = regexp.MustCompile(`(?i)password|passwd|passphrase|secret|token|credential|(api|access|private)[._-]?key`)
	// passwordsInValue find one in a URL's user part, with or without a scheme, and as a parameter of a URL or a
	// connection string. Their groups are what stays on either side.
	passwordsInValue = []*regexp.Regexp{
		regexp.MustCompile(`(://[^:/]*:).*(@)`),
		regexp.MustCompile(`^([^:\s=]+:)/?[^/].*(@)`),
		regexp.MustCompile(`([?&]` + secretParameter + `)[^&]*`),
		regexp.MustCompile(`((?:^|[^?&\w])` + secretParameter + `)(?:'(?:[^'\\]|\\.)*'|(?:[^\s\\]|\\.)+)`),
	}
	// passwordsInText are the same within one word.
	passwordsInText = []*regexp.Regexp{
		regexp.MustCompile(`(://[^:/\s]*:)\S*(@)`),
		regexp.MustCompile(`((?i:password)=)[^\s"]+`),
	}
)

const secretParameter = `\w*(?i:password|passwd|pwd|secret|token)\s*=\s*`

// MaskPasswords hides those of any URLs that a message quotes, as it may when one was given in the wrong place.
func MaskPasswords(text string) string {
	for _, password := range passwordsInText {
		text = password.ReplaceAllString(text, "${1}"+mask+"${2}")
	}
	return text
}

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
	found := slices.DeleteFunc(slices.Clone(passwordsInValue), func(p *regexp.Regexp) bool { return !p.MatchString(e.Value) })
	switch {
	// Where two forms match, one may be a part of the other's password.
	case secretKey.MatchString(e.Key) && e.Value != "" || len(found) > 1:
		e.Value = mask
	case len(found) == 1:
		e.Value = found[0].ReplaceAllString(e.Value, "${1}"+mask+"${2}")
	}
	return e
}
