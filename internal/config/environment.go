package config

import (
	"slices"
	"strings"
)

const variablePrefix = "GRAFTMQ_"

// otherVariables start like settings, but are read by clients.
var otherVariables = []string{
	"GRAFTMQ_TLS", "GRAFTMQ_TLS_CA", "GRAFTMQ_TLS_CERT", "GRAFTMQ_TLS_KEY", "GRAFTMQ_TLS_SERVER_NAME",
	"GRAFTMQ_SERVER", "GRAFTMQ_USER", "GRAFTMQ_PASSWORD",
}

// Variable is the name of the environment variable that sets key.
func Variable(key string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
}

// readEnvironment picks the settings out of an environment. An underscore may stand for itself or for a dot, so
// a variable is first looked for among the keys that are already known.
func readEnvironment(environment []string, known layer) layer {
	var entries layer
	for _, pair := range environment {
		name, value, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(name, variablePrefix) || slices.Contains(otherVariables, name) {
			continue
		}
		key := guessKey(name)
		if i := slices.IndexFunc(known, func(e Entry) bool { return Variable(e.Key) == name }); i >= 0 {
			key = known[i].Key
		}
		entries = append(entries, Entry{Key: key, Value: value, Source: name})
	}
	return entries
}

// guessKey reads a variable as SECTION_NAME_KEY, where two underscores are a dot within KEY.
func guessKey(variable string) string {
	words := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(variable, variablePrefix)), "__", ".")
	if section, _, _ := strings.Cut(words, "_"); isPluginSection(section) {
		return strings.Replace(words, "_", ".", 2)
	}
	if section, _, _ := strings.Cut(words, "."); isPluginSection(section) {
		return words
	}
	return strings.Replace(words, "_", ".", 1)
}
