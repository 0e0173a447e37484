package config

import (
	"regexp"
	"slices"
	"strings"
)

const variablePrefix = "GRAFTMQ_"

// otherVariables start like settings, but are read by clients.
var otherVariables = []string{
	"GRAFTMQ_TLS", "GRAFTMQ_TLS_CA", "GRAFTMQ_TLS_CERT", "GRAFTMQ_TLS_KEY", "GRAFTMQ_TLS_SERVER_NAME",
	"GRAFTMQ_SERVER", "GRAFTMQ_USER", "GRAFTMQ_PASSWORD", "GRAFTMQ_TOKEN",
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
		} else if describesService(name, key, environment) {
			continue
		}
		entries = append(entries, Entry{Key: key, Value: value, Source: name})
	}
	return entries
}

// serviceVariable matches what Kubernetes sets in every pod for each Service of its namespace. Its group is the
// Service's name.
var serviceVariable = regexp.MustCompile(`^(.+?)_(?:SERVICE_HOST|SERVICE_PORT(?:_\w+)?|PORT(?:_\d+_(?:TCP|UDP|SCTP)(?:_PROTO|_PORT|_ADDR)?)?)$`)

// describesService reports whether a variable is there because a Service's name starts with "graftmq". key is the
// setting that it would otherwise be.
func describesService(variable, key string, environment []string) bool {
	match := serviceVariable.FindStringSubmatch(variable)
	if match == nil {
		return false
	}
	hasLink := slices.ContainsFunc(environment, func(pair string) bool {
		link, isPort := strings.CutPrefix(pair, match[1]+"_PORT=")
		protocol, _, _ := strings.Cut(link, "://")
		return isPort && (protocol == "tcp" || protocol == "udp" || protocol == "sctp")
	})
	// GRAFTMQ_PORT=1414 is a mistake, and a plugin may have such a setting of its own.
	_, _, _, ofPlugin := splitPluginKey(key)
	return hasLink || !ofPlugin && variable != match[1]+"_PORT"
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
