package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// The sections that hold one subsection for each plugin.
const (
	Storage    = "storage"
	Selectors  = "selectors"
	Transports = "transports"
)

// A Builtin is a plugin that is part of the binary.
type Builtin struct {
	Section, Name string
	// Port is a transport's default port.
	Port int
}

// A Plugin is one plugin's section of the settings.
type Plugin struct {
	Section, Name string
	// Mode is empty unless the section overrides plugins.mode.
	Mode   string
	SHA256 string
	// Enabled is whether a transport is to start: it has a section, which does not switch it off.
	Enabled bool
	// Settings are the keys that the broker does not read itself.
	Settings sdk.Settings
	// Given are the section's entries that are not defaults.
	Given []Entry
}

// hostKeys are the keys of a plugin's section that the broker reads, and the plugin never sees.
func (p *Plugin) hostKeys(section string) map[string]Type {
	keys := map[string]Type{"mode": pluginMode(&p.Mode), "sha256": checksum(&p.SHA256)}
	if section == Transports {
		keys["enabled"] = boolean(&p.Enabled)
	}
	return keys
}

// Plugin returns a plugin's section, which may be empty.
func (c *Config) Plugin(section, name string) Plugin {
	p := Plugin{Section: section, Name: name, Settings: sdk.Settings{}}
	hostKeys := p.hostKeys(section)
	prefix := section + "." + name + "."
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(c.entries)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	p.Enabled = section == Transports && len(keys) > 0
	for _, key := range keys {
		entry := c.entries[key]
		if entry.Source != FromDefault {
			p.Given = append(p.Given, entry)
		}
		if hostType, ok := hostKeys[key[len(prefix):]]; ok {
			hostType.set(entry.Value)
		} else if entry.Source != FromDefault || entry.Value != "" {
			p.Settings[key[len(prefix):]] = entry.Value
		}
	}
	return p
}

// PluginEntries lists the settings in plugins' sections that the table does not declare.
func (c *Config) PluginEntries() []Entry {
	var entries []Entry
	for _, key := range slices.Sorted(maps.Keys(c.entries)) {
		if !slices.ContainsFunc(c.table, func(s Setting) bool { return s.Key == key }) {
			entries = append(entries, c.entries[key])
		}
	}
	return entries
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

func isPluginSection(word string) bool { return word == Storage || word == Selectors || word == Transports }
