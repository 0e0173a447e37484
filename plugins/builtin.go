package plugins

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugin"
)

// Builtins are the plugins that are compiled into the program, by name.
type Builtins struct {
	Selectors      map[string]func(sdk.Environment) (sdk.Selector, error)
	Stores         map[string]func(sdk.Environment) (sdk.Store, error)
	Transports     map[string]func(sdk.Environment) (sdk.Transport, error)
	Authenticators map[string]func(sdk.Environment) (sdk.Authenticator, error)
}

// serveFlag starts the arguments of a built-in's process. As a flag, it makes a program that forgot to
// call ServeIfChild fail, rather than start children of its own.
const serveFlag = "--serve-plugin"

// ServeIfChild must come first in main, and in TestMain. If a [Host] started this process to run a built-in
// plugin, it does that and never returns.
func (b Builtins) ServeIfChild() {
	if len(os.Args) != 4 || os.Args[1] != serveFlag {
		return
	}
	switch id := (identity{host.Kind(os.Args[2]), os.Args[3]}); {
	case id.kind == host.Selector && b.has(id):
		plugin.ServeSelector(b.Selectors[id.name])
	case id.kind == host.Storage && b.has(id):
		plugin.ServeStore(b.Stores[id.name])
	case id.kind == host.Transport && b.has(id):
		plugin.ServeTransport(b.Transports[id.name])
	case id.kind == host.Auth && b.has(id):
		plugin.ServeAuth(b.Authenticators[id.name])
	default:
		fmt.Fprintf(os.Stderr, "%s has no built-in %v\n", os.Args[0], id)
		os.Exit(2)
	}
}

func (b Builtins) names(kind host.Kind) []string {
	switch kind {
	case host.Selector:
		return slices.Sorted(maps.Keys(b.Selectors))
	case host.Storage:
		return slices.Sorted(maps.Keys(b.Stores))
	case host.Auth:
		return slices.Sorted(maps.Keys(b.Authenticators))
	default:
		return slices.Sorted(maps.Keys(b.Transports))
	}
}

func (b Builtins) has(id identity) bool { return slices.Contains(b.names(id.kind), id.name) }
