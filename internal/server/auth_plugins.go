package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/auth/oidc"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/console"
	"github.com/graftmq/graftmq/sdk"
)

const (
	oidcName, ldapName = "oidc", "ldap"
	authPluginsKey     = "auth.plugins"
)

// checkAuthSettings refuses those that would leave a broker less protected than its operator thinks.
func checkAuthSettings(c *config.Config) error {
	var problems []error
	listed := c.Auth.Plugins
	for i, name := range listed {
		if name == "plugin" || slices.Index(listed, name) < i {
			problems = append(problems, c.Entry(authPluginsKey).Errorf(`%q is listed twice, or is "plugin", which starts the user names of connectors`, name))
		}
	}
	sections := c.Plugins(config.Authenticators)
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		// Without servers, the section of ldap adds to the AUTHINFO that CONNAUTH names.
		if !slices.Contains(listed, name) && (name != ldapName || sections[name]["urls"] != "") {
			key := config.Authenticators + "." + name + "." + slices.Min(slices.Collect(maps.Keys(sections[name])))
			problems = append(problems, c.Entry(key).Errorf("the auth plugin %s would never be asked; add it to %s, or remove its settings", name, authPluginsKey))
		}
	}
	for _, entry := range c.Auth.AdminGroups {
		if plugin, group, _ := strings.Cut(entry, ":"); group == "" || plugin != ldapName && !slices.Contains(listed, plugin) {
			problems = append(problems, c.Entry("auth.admin_groups").Errorf("%q is not PLUGIN:GROUP, such as oidc:mq-admins, with a plugin in %s", entry, authPluginsKey))
		}
	}
	return errors.Join(problems...)
}

func (s *Server) startAuthPlugins(ctx context.Context) (err error) {
	s.policy.Plugins, err = auth.StartPlugins(ctx, auth.PluginOptions{
		Names: s.config.Auth.Plugins, AdminGroups: s.config.Auth.AdminGroups, Timeout: s.config.Auth.Timeout, Log: s.log,
		Start:       func(ctx context.Context, name string) (auth.Plugin, error) { return s.plugins.Authenticator(ctx, name) },
		Reconfigure: func(name string, overrides sdk.Settings) auth.Plugin { return s.plugins.Reconfigure(name, overrides) },
	})
	return err
}

// consoleIssuer is nil unless the console signs in through one.
func (s *Server) consoleIssuer() (console.Issuer, error) {
	own, plugin := s.config.ConsoleOIDC, s.config.Plugins(config.Authenticators)[oidcName]
	if !own.Enabled || plugin["issuer"] == "" {
		return nil, nil
	}
	issuer, err := oidc.NewIssuer(plugin["issuer"], plugin["tls.ca"])
	if err != nil {
		return nil, fmt.Errorf("auth.oidc: %w", err)
	}
	audiences := strings.Split(plugin["audience"], ",")
	for i := range audiences {
		audiences[i] = strings.TrimSpace(audiences[i])
	}
	id := cmp.Or(own.ClientID, audiences[0])
	if !slices.Contains(audiences, id) {
		return nil, s.config.Entry("console.oidc.client_id").Errorf("the console's tokens will be for the audience %q; add that to auth.oidc.audience", id)
	}
	return oidc.SignIn{Issuer: issuer, ClientID: id, ClientSecret: own.ClientSecret, Scopes: own.Scopes}, nil
}
