package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// The sections that hold one subsection for each plugin.
const (
	Storage        = "storage"
	Selectors      = "selectors"
	Transports     = "transports"
	Authenticators = "auth"
)

// A Builtin is a plugin that is part of the binary.
type Builtin struct {
	Section, Name string
	// Port is a transport's default port.
	Port int
}

// Plugins returns the settings of each plugin that has some, by the plugin's name. They lack "enabled", which
// [Config.EnabledTransports] answers for.
func (c *Config) Plugins(section string) map[string]sdk.Settings {
	plugins := map[string]sdk.Settings{}
	for key, entry := range c.entries {
		in, name, rest, _ := splitPluginKey(key)
		if in != section || entry.Value == "" && (entry.Source == FromDefault || section == Authenticators && c.declares(key)) {
			continue
		}
		if plugins[name] == nil {
			plugins[name] = sdk.Settings{}
		}
		if section != Transports || rest != "enabled" {
			plugins[name][rest] = entry.Value
		}
	}
	return plugins
}

// EnabledTransports names the transport plugins to start: those with a section that does not switch them off.
func (c *Config) EnabledTransports() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Plugins(Transports))), func(name string) bool {
		enabled, err := strconv.ParseBool(c.Entry(Transports + "." + name + ".enabled").Value)
		return err == nil && !enabled
	})
}

// PluginEntries lists the settings in plugins' sections that the table does not declare.
func (c *Config) PluginEntries() []Entry {
	var entries []Entry
	for _, key := range slices.Sorted(maps.Keys(c.entries)) {
		if !c.declares(key) {
			entries = append(entries, c.entries[key])
		}
	}
	return entries
}

func (c *Config) declares(key string) bool {
	return slices.ContainsFunc(c.table, func(s Setting) bool { return s.Key == key })
}

// Plugin names the plugin in whose section e is, if it is in one.
func (e Entry) Plugin() (section, name string) {
	section, name, _, _ = splitPluginKey(e.Key)
	return section, name
}

// splitPluginKey takes apart SECTION.NAME.REST. The native listener has a transport's keys, but is no plugin.
func splitPluginKey(key string) (section, name, rest string, ok bool) {
	parts := strings.SplitN(key, ".", 3)
	if len(parts) < 3 || slices.Contains(parts, "") || !isPluginSection(parts[0]) || parts[0] == Transports && parts[1] == "grpc" {
		return "", "", "", false
	}
	return parts[0], parts[1], parts[2], true
}

func isPluginSection(word string) bool {
	return word == Storage || word == Selectors || word == Transports || word == Authenticators
}
