package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk/host"
)

var sectionKinds = map[string]host.Kind{
	config.Storage: host.Storage, config.Selectors: host.Selector, config.Transports: host.Transport, config.Authenticators: host.Auth,
}

// LoadConfig merges and checks the settings for this binary's plugins and those in plugins.dir. It starts none.
func LoadConfig(ctx context.Context, sources config.Sources) (*config.Config, error) {
	c, err := config.Load(sources, builtinSections())
	if err != nil {
		return nil, err
	}
	if c.PluginDir != "" {
		if _, err := os.ReadDir(c.PluginDir); err != nil {
			return nil, c.Entry("plugins.dir").Errorf("%w", err)
		}
	}
	finder, err := plugins.New(ctx, plugins.Config{Dir: c.PluginDir, Builtins: Builtins()})
	if err != nil {
		return nil, err
	}
	defer finder.Close()
	if err := checkInstalled(c, finder.Status()); err != nil {
		return nil, err
	}
	if err := checkAuthSettings(c); err != nil {
		return nil, err
	}
	return c, nil
}

// checkInstalled refuses settings for a plugin that is not there, since nothing would ever read them.
func checkInstalled(c *config.Config, installed []plugins.Status) error {
	check := func(entry config.Entry, section, name string) error {
		var names []string
		if section == config.Transports {
			names = append(names, nativeProtocol)
		}
		for _, plugin := range installed {
			if plugin.Kind != sectionKinds[section] {
				continue
			}
			if plugin.Name == name {
				return nil
			}
			names = append(names, plugin.Name)
		}
		meant := config.Nearest(name, names)
		// A selector that has been uninstalled holds up only the topics that need it, and the host logs it.
		if section == config.Selectors && !config.IsSlip(name, meant) {
			return nil
		}
		if entry.Key != "storage.plugin" && entry.Key != authPluginsKey {
			meant = strings.Replace(entry.Key, "."+name+".", "."+meant+".", 1)
		}
		return entry.Errorf("there is no %s plugin %q; did you mean %q? One of your own is the executable graftmq-%[1]s-%[2]s in plugins.dir",
			sectionKinds[section], name, meant)
	}
	problems := []error{check(c.Entry("storage.plugin"), config.Storage, c.StoragePlugin)}
	for _, name := range c.Auth.Plugins {
		problems = append(problems, check(c.Entry(authPluginsKey), config.Authenticators, name))
	}
	for _, entry := range c.PluginEntries() {
		section, name := entry.Plugin()
		problems = append(problems, check(entry, section, name))
	}
	return errors.Join(problems...)
}

// NewLogger makes the log that the settings ask for.
func NewLogger(c *config.Config, to io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
