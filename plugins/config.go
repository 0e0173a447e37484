package plugins

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// A Mode says where a built-in plugin runs. Any other plugin is always a process.
type Mode string

// The modes.
const (
	Process Mode = "process"
	Linked  Mode = "linked"
)

// Config is what a [Host] needs to know.
type Config struct {
	BrokerName string
	// DataDir is the broker's folder. Each plugin gets KIND/NAME inside it, such as storage/wal.
	DataDir string
	// Dir, if set, holds executables named graftmq-KIND-NAME. One with a built-in's name takes its place.
	Dir string
	// Mode is Process if empty.
	Mode     Mode
	Builtins Builtins
	// Selectors, Stores, Transports and Authenticators hold each plugin's section of the settings, by the plugin's name.
	// The host keeps three keys for itself: "mode" overrides Mode, "sha256" pins the executable, and "env"
	// lists variables that it may inherit.
	Selectors, Stores, Transports, Authenticators map[string]sdk.Settings
	// MemoryBytes is the share of memory for each plugin of a kind.
	MemoryBytes map[host.Kind]int
	Log         *slog.Logger
	// Spans, unless nil, has its OnEnd called with every span that a plugin ends. It must not wait.
	Spans sdktrace.SpanProcessor
}

var kinds = []host.Kind{host.Selector, host.Storage, host.Transport, host.Auth}

// sections returns the settings of a kind's plugins, and the key that the operator wrote them under.
func (c *Config) sections(kind host.Kind) (map[string]sdk.Settings, string) {
	switch kind {
	case host.Selector:
		return c.Selectors, "selectors"
	case host.Storage:
		return c.Stores, "storage"
	case host.Auth:
		return c.Authenticators, "auth"
	default:
		return c.Transports, "transports"
	}
}

// options are a plugin's section, split into what the host reads and what the plugin does.
type options struct {
	mode     Mode
	sha256   string
	env      []string
	settings sdk.Settings
}

func (c *Config) options(id identity) options {
	sections, _ := c.sections(id.kind)
	section := sections[id.name]
	o := options{mode: Mode(section["mode"]), sha256: section["sha256"], settings: sdk.Settings{}}
	for name := range strings.SplitSeq(section["env"], ",") {
		name = strings.TrimSpace(name)
		if value, ok := os.LookupEnv(name); ok {
			o.env = append(o.env, name+"="+value)
		}
	}
	maps.Copy(o.settings, section)
	maps.DeleteFunc(o.settings, func(key, _ string) bool { return key == "mode" || key == "sha256" || key == "env" })
	return o
}

func (c *Config) validate() error {
	if err := c.Mode.validate("plugins.mode"); err != nil {
		return err
	}
	for _, kind := range kinds {
		sections, prefix := c.sections(kind)
		for name := range sections {
			id, key := identity{kind, name}, prefix+"."+name
			if !ValidName(name) {
				return fmt.Errorf("setting %s: %s", key, NameRule)
			}
			o := c.options(id)
			if err := o.mode.validate(key + ".mode"); err != nil {
				return err
			}
			if o.mode == Linked && !c.Builtins.has(id) {
				return fmt.Errorf("setting %s.mode: only a built-in plugin can be linked; remove the setting", key)
			}
			if sum, err := hex.DecodeString(o.sha256); err != nil || o.sha256 != "" && len(sum) != sha256.Size {
				return fmt.Errorf("setting %s.sha256: want the 64 hexadecimal digits that sha256sum prints", key)
			}
		}
	}
	return nil
}

func (m Mode) validate(key string) error {
	if m != "" && m != Process && m != Linked {
		return fmt.Errorf("setting %s: %q is neither %s nor %s", key, m, Process, Linked)
	}
	return nil
}
