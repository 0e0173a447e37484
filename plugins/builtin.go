package plugins

import (
	"maps"
	"slices"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// Builtins are the plugins that are compiled into the program, by name.
type Builtins struct {
	Selectors  map[string]func(sdk.Environment) (sdk.Selector, error)
	Stores     map[string]func(sdk.Environment) (sdk.Store, error)
	Transports map[string]func(sdk.Environment) (sdk.Transport, error)
}

// serveFlag starts the arguments of a built-in's process. As a flag, it makes a program that forgot to
// call ServeIfChild fail, rather than start children of its own.
const serveFlag = "--serve-plugin"

// ServeIfChild must come first in main, and in TestMain. If a [Host] started this process to run a built-in
// plugin, it does that and never returns.
func (b Builtins) ServeIfChild() {
}

func (b Builtins) names(kind host.Kind) []string {
	switch kind {
	case host.Selector:
		return slices.Sorted(maps.Keys(b.Selectors))
	case host.Storage:
		return slices.Sorted(maps.Keys(b.Stores))
	default:
		return slices.Sorted(maps.Keys(b.Transports))
	}
}

func (b Builtins) has(id identity) bool { return slices.Contains(b.names(id.kind), id.name) }
