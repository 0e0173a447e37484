package admin

import (
	"regexp"
	"strings"
	"sync"
)

// mask stands for a secret.
const mask = "********"

// secrets matches a secret attribute with its value, closed or not. It also matches every other string, so that a
// keyword inside one is not taken for an attribute.
var secrets = sync.OnceValue(func() *regexp.Regexp {
	var keywords []string
	for _, k := range definitions {
		for _, a := range k.attributes {
			if a.has(secret) {
				keywords = append(keywords, a.name)
			}
		}
	}
	return regexp.MustCompile(`'[^']*'|(?i:\b(?:` + strings.Join(keywords, "|") + `))[\pZ\pC,]*\((?:'[^']*'?|[^')])*\)?`)
})

// Redact masks the passwords in a command, for a transcript or a log.
func Redact(command string) string {
	return secrets().ReplaceAllStringFunc(command, func(match string) string {
		if match[0] == '\'' {
			return match
		}
		keyword, _, _ := strings.Cut(match, "(")
		return keyword + "('" + mask + "')"
	})
}
