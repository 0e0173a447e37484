package server

import (
	"maps"
	"slices"

	"github.com/graftmq/graftmq/auth/ldap"
	"github.com/graftmq/graftmq/auth/oidc"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/cel"
	"github.com/graftmq/graftmq/selectors/sql92"
	"github.com/graftmq/graftmq/storage/memory"
	"github.com/graftmq/graftmq/storage/postgres"
	"github.com/graftmq/graftmq/storage/raft"
	"github.com/graftmq/graftmq/storage/wal"
	"github.com/graftmq/graftmq/transports/amqp"
	"github.com/graftmq/graftmq/transports/bridge"
	rest "github.com/graftmq/graftmq/transports/http"
	"github.com/graftmq/graftmq/transports/mqtt"
	"github.com/graftmq/graftmq/transports/stomp"
)

type builtinTransport struct {
	start func(sdk.Environment) (sdk.Transport, error)
	// port gives the default of the plugin's "listen" setting.
	port int
}

var builtinTransports = map[string]builtinTransport{
	"mqtt":  {mqtt.New, 1883},
	"http":  {rest.New, 9080},
	"stomp": {stomp.New, 61613},
	"amqp":  {amqp.New, 5672},
}

// bridgeName is that of the transport that has no port, and starts only if it has settings.
const bridgeName = "bridge"

// Builtins is the table of the plugins in this binary.
func Builtins() plugins.Builtins {
	builtins := plugins.Builtins{
		Selectors:      map[string]func(sdk.Environment) (sdk.Selector, error){"sql92": sql92.New, "cel": cel.New},
		Stores:         map[string]func(sdk.Environment) (sdk.Store, error){"wal": wal.New, "memory": memory.New, "postgres": postgres.New, "raft": raft.New},
		Transports:     map[string]func(sdk.Environment) (sdk.Transport, error){bridgeName: bridge.New},
		Authenticators: map[string]func(sdk.Environment) (sdk.Authenticator, error){oidcName: oidc.New, ldapName: ldap.New},
	}
	for name, transport := range builtinTransports {
		builtins.Transports[name] = transport.start
	}
	return builtins
}

func builtinSections() []config.Builtin {
	var sections []config.Builtin
	for name := range Builtins().Selectors {
		sections = append(sections, config.Builtin{Section: config.Selectors, Name: name})
	}
	for name := range Builtins().Stores {
		sections = append(sections, config.Builtin{Section: config.Storage, Name: name})
	}
	for name := range Builtins().Authenticators {
		sections = append(sections, config.Builtin{Section: config.Authenticators, Name: name})
	}
	for _, name := range slices.Sorted(maps.Keys(Builtins().Transports)) {
		sections = append(sections, config.Builtin{Section: config.Transports, Name: name, Port: builtinTransports[name].port})
	}
	return sections
}

// FreePorts returns the flags of serve that leave on only the native listener and the named ones, all on ports that
// the system chooses.
func FreePorts(names ...string) []string {
	flags := []string{"--set", ListenKey(nativeProtocol) + "=127.0.0.1:0", "--set", "cluster.listen=127.0.0.1:0"}
	for _, name := range append(slices.Sorted(maps.Keys(builtinTransports)), consoleName) {
		if !slices.Contains(names, name) {
			flags = append(flags, "--set", sectionOf(name)+".enabled=false")
		}
	}
	for _, name := range names {
		flags = append(flags, "--set", ListenKey(name)+"=127.0.0.1:0")
	}
	return flags
}

// ListenKey is the setting that holds a listener's address.
func ListenKey(name string) string { return sectionOf(name) + ".listen" }

func sectionOf(listener string) string {
	if listener == consoleName {
		return consoleName
	}
	return config.Transports + "." + listener
}
