package auth

import (
	"strings"

	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// pluginPrefix starts the user name of a connector plugin. Such a user has no account, so nobody can log in as it.
const pluginPrefix = "plugin:"

func isPlugin(user string) bool { return strings.HasPrefix(user, pluginPrefix) }

// PluginLogin says who a session of the named connector plugin is. The caller vouches for the name.
func (a *Authority) PluginLogin(name string, options sdk.ConnectOptions) (rights.Principal, error) {
	user := pluginPrefix + name
	switch {
	case options.User != "" || options.Password != "" || options.Certificate != nil:
		return rights.Principal{}, sdk.Errorf(sdk.ReasonNotAuthorized, "plugin %s acts as the user %q, and may give no login", name, user)
	case a.account(user) != nil: // An earlier release allowed the name.
		return rights.Principal{}, sdk.Errorf(sdk.ReasonNotAuthorized,
			"a user is called %q, and could pass for the plugin; remove it with `graftmq user remove`", user)
	}
	return a.PrincipalOf(user)
}

// PrincipalOf is who a session of that user would be. It refuses a name that no session can have.
func (a *Authority) PrincipalOf(user string) (rights.Principal, error) {
	switch _, exists := a.User(user); {
	case exists:
	case isPlugin(user):
		// Where any client may do everything, so may the plugin. The first user then ends its sessions with theirs.
		open := a.IsOpen()
		return rights.Principal{User: user, Unrestricted: open, Anonymous: open}, nil
	case !a.isOutsideName(user):
		return rights.Principal{}, unknownUser(user)
	}
	return rights.Principal{User: user}, nil
}
