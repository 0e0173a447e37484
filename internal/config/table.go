package config

import (
	"fmt"
	"time"
)

// A Setting declares one key.
type Setting struct {
	Key     string
	Default string
	Help    string
	// Type parses the value into its field of Config.
	Type Type
	// Port, unless zero, makes the default that port of the loopback address, plus port_offset.
	Port int
}

// The values of plugins.mode.
const (
	ModeProcess = "process"
	ModeLinked  = "linked"
)

// declare returns the table of settings, bound to c's fields.
func (c *Config) declare(builtins []Builtin) []Setting {
	table := []Setting{
		{Key: "name", Default: "QM1", Type: brokerName(&c.Name),
			Help: "The broker's name. A data folder keeps the name that it was first used with."},
		{Key: "data", Default: "graftmq-data", Type: required("folder", &c.DataDir),
			Help: "Where messages and definitions are kept."},
		{Key: "mqsc", Type: list("files", &c.MQSC),
			Help: "MQSC scripts to run at every start, before those named by --mqsc."},
		{Key: "port_offset", Default: "0", Type: integer(&c.PortOffset, 0, maxPort),
			Help: "Added to every default port, so that several brokers can share a machine."},
		{Key: "shutdown_timeout", Default: "10s", Type: duration(&c.ShutdownTimeout, time.Second),
			Help: "How long a stopping broker waits for its store to take the last commit."},

		{Key: "limits.memory", Default: "256MiB", Type: size(&c.MemoryBytes, 1<<20),
			Help: "The memory of the broker and its plugins together. Messages beyond it are kept on disk."},
		{Key: "limits.spill", Default: "16GiB", Type: size(&c.SpillBytes, 0),
			Help: "The most disk that non-persistent messages may take, in the data folder. They never take more than a quarter of what is free."},
		{Key: "limits.connections", Default: "10000", Type: integer(&c.MaxConnections, 1, 100_000_000),
			Help: "The most sessions at once, over all protocols."},
		{Key: "limits.subscriptions", Default: "1000000", Type: integer(&c.MaxSubscriptions, 1, 1_000_000_000),
			Help: "The most subscriptions at once, durable or not."},
		{Key: "limits.duplicate_window", Default: "1h", Type: duration(&c.DuplicateWindow, time.Second),
			Help: "How long duplicate ids and publishers' sequence numbers are remembered, which makes a retry safe."},

		{Key: "log.level", Default: "info", Type: logLevel(&c.LogLevel),
			Help: "The least severe records to log."},
		{Key: "log.format", Default: "text", Type: oneOf(&c.LogFormat, "text", "json"),
			Help: "The form of the log, which goes to standard error."},

		{Key: "telemetry.trace_bodies", Default: "false", Type: boolean(&c.TraceBodies),
			Help: "Whether spans show the start of a message's body. Export and sampling are set by the OTEL_* variables."},
		{Key: "telemetry.trace_properties", Default: "false", Type: boolean(&c.TraceProperties),
			Help: "Whether spans show the values of a message's properties."},
		{Key: "telemetry.statistics_interval", Default: "10s", Type: duration(&c.StatisticsEvery, 100*time.Millisecond),
			Help: "How often statistics are published on $SYS/MQ/STATISTICS, while anyone subscribes."},

		{Key: "plugins.mode", Default: ModeProcess, Type: pluginMode(&c.PluginMode),
			Help: "Whether built-in plugins run as child processes or inside the broker."},
		{Key: "plugins.dir", Type: text("folder", &c.PluginDir),
			Help: "Where executables named graftmq-KIND-NAME are found. KIND is selector, storage, transport or auth."},

		{Key: "storage.plugin", Default: "wal", Type: required("name", &c.StoragePlugin),
			Help: "The store: wal, raft or postgres (which allow standbys), memory (which loses everything when it stops), or one in plugins.dir. A data folder that has been used gives the default."},
		{Key: "storage.postgres.url", Type: text("URL", new(string)),
			Help: "The database of the postgres store, as postgres://USER:PASSWORD@HOST:PORT/DATABASE."},
		{Key: KeyFileKey, Type: text("file", &c.Encryption.KeyFile),
			Help: "A key from graftmq store key new, which encrypts the store, spill files and backups. A store that is not yet encrypted with it is converted at the start."},
		{Key: PreviousKeyFileKey, Type: text("file", &c.Encryption.PreviousKeyFile),
			Help: "The key that the store or a backup had before, for moving it to the new one."},
		{Key: "selectors.extended_precedence", Default: "0", Type: integer(&c.ExtendedPrecedence, 0, 2),
			Help: "The engine for a selector without a prefix: 0 by its text, 1 always standard, 2 always extended."},

		{Key: "auth.required", Default: "false", Type: boolean(&c.Auth.Required),
			Help: "Whether every client must log in, even before the first user is added, and even the command line of the broker's own account."},
		{Key: "auth.insecure_allow_anonymous", Default: "false", Type: boolean(&c.Auth.AllowAnonymous),
			Help: "Whether a client with no login may do everything, even though the broker has users or other machines can reach a listener."},
		{Key: "auth.plugins", Type: list("names", &c.Auth.Plugins),
			Help: "The auth plugins to ask, in order, about a client that is none of the broker's own users: oidc, ldap, or one in plugins.dir. With any, every client must log in."},
		{Key: "auth.admin_groups", Type: list("PLUGIN:GROUP", &c.Auth.AdminGroups),
			Help: "The outside groups whose members are in mqm, and may do everything."},
		{Key: "auth.timeout", Default: "5s", Type: duration(&c.Auth.Timeout, 100*time.Millisecond),
			Help: "How long an auth plugin may take over a login. After that the client is turned away."},
		{Key: "auth.oidc.issuer", Type: text("URL", new(string)),
			Help: "The OpenID Connect issuer whose tokens the oidc plugin accepts."},
		{Key: "auth.oidc.audience", Type: list("names", new([]string)),
			Help: "The audiences, of which a token must name one."},

		{Key: "network.tls.ca", Type: text("file", &c.NetworkTLS.CA),
			Help: "A PEM file with the authorities of other brokers' certificates. It turns on mutual TLS between brokers, which they need off loopback."},
		{Key: "network.tls.cert", Type: text("file", &c.NetworkTLS.Cert),
			Help: "A PEM file with the certificate chain to show other brokers, whose CN is the broker's name. If empty, that of transports.grpc."},
		{Key: "network.tls.key", Type: text("file", &c.NetworkTLS.Key),
			Help: "A PEM file with that certificate's private key."},
		{Key: "network.tls.crl", Type: text("file", &c.NetworkTLS.CRL),
			Help: "A file with those authorities' revocation lists, in PEM or DER. A broker whose certificate is on one is cut off."},

		{Key: "console.enabled", Default: "true", Type: boolean(&c.Console.Enabled),
			Help: "Whether to serve the web console, /metrics, /healthz and /readyz."},
		{Key: "console.listen", Port: 9090, Type: address(&c.Console.Listen),
			Help: "Where to serve them."},
		{Key: "console.allowed_hosts", Type: list("names", &c.ConsoleHosts),
			Help: "The host names by which browsers may reach the console, beside localhost and any IP address."},
		{Key: "console.tls.cert", Type: text("file", &c.ConsoleTLS.Cert),
			Help: "A PEM file with the console's certificate chain, which turns TLS on for all its routes."},
		{Key: "console.tls.key", Type: text("file", &c.ConsoleTLS.Key),
			Help: "A PEM file with that certificate's private key."},
		{Key: "console.oidc.enabled", Default: "true", Type: boolean(&c.ConsoleOIDC.Enabled),
			Help: "Whether the console offers to sign in through auth.oidc.issuer, if there is one."},
		{Key: "console.oidc.client_id", Type: text("name", &c.ConsoleOIDC.ClientID),
			Help: "The console's client id at that issuer, which must be one of auth.oidc.audience. If empty, the first of those."},
		{Key: "console.oidc.client_secret", Type: text("text", &c.ConsoleOIDC.ClientSecret),
			Help: "That client's secret, unless it is a public client."},
		{Key: "console.oidc.scopes", Default: "openid,profile", Type: list("names", &c.ConsoleOIDC.Scopes),
			Help: "The scopes that the console asks for. Some issuers name groups only for a scope such as groups."},

		{Key: "transports.grpc.enabled", Default: "true", Type: boolean(&c.Native.Enabled),
			Help: "Whether to serve the native protocol, which the command line and the Go client speak."},
		{Key: "transports.grpc.listen", Port: 1414, Type: address(&c.Native.Listen),
			Help: "Where to accept native clients."},
		{Key: "transports.grpc.tls.cert", Type: text("file", &c.NativeTLS.Cert),
			Help: "A PEM file with the broker's certificate chain, which turns TLS on."},
		{Key: "transports.grpc.tls.key", Type: text("file", &c.NativeTLS.Key),
			Help: "A PEM file with that certificate's private key."},
		{Key: "transports.grpc.tls.client_ca", Type: text("file", &c.NativeTLS.ClientCA),
			Help: "A PEM file of authorities. If set, every client must show a certificate from one of them."},
		{Key: "transports.grpc.tls.crl", Type: text("file", &c.NativeTLS.CRL),
			Help: "A file with those authorities' revocation lists, in PEM or DER. A client whose certificate is on one is cut off."},

		{Key: "labels", Type: labels(&c.Labels),
			Help: "What the broker tells its clusters of itself, for clients to choose by. The label host is the machine's name unless it is given."},
		{Key: "cluster.listen", Port: 12414, Type: address(&c.Cluster.Listen),
			Help: "Where a full repository's embedded etcd accepts the others. No other broker listens there."},
		{Key: "cluster.advertise", Type: optional(address(&c.Cluster.Advertise)),
			Help: "The address that they dial, if it is not cluster.listen."},
		{Key: "cluster.etcd.endpoints", Type: list("URLs", &c.Cluster.Endpoints),
			Help: "An external etcd, for a full repository to use instead of the embedded one."},
		{Key: "cluster.etcd.prefix", Default: "/graftmq/", Type: required("text", &c.Cluster.Prefix),
			Help: "How the broker's keys start there."},
		{Key: "cluster.etcd.user", Type: text("name", &c.Cluster.User),
			Help: "The user to log in there as."},
		{Key: "cluster.etcd.password", Type: text("text", &c.Cluster.Password),
			Help: "That user's password."},
		{Key: "cluster.etcd.tls.ca", Type: text("file", &c.Cluster.EtcdTLS.CA),
			Help: "A PEM file with the authorities of its certificate, for https endpoints. If empty, the system's."},
		{Key: "cluster.etcd.tls.cert", Type: text("file", &c.Cluster.EtcdTLS.Cert),
			Help: "A PEM file with a certificate chain to show it."},
		{Key: "cluster.etcd.tls.key", Type: text("file", &c.Cluster.EtcdTLS.Key),
			Help: "A PEM file with that certificate's private key."},
	}
	for _, builtin := range builtins {
		if builtin.Port == 0 {
			continue
		}
		section := builtin.Section + "." + builtin.Name
		table = append(table,
			Setting{Key: section + ".enabled", Default: "true", Type: boolean(new(bool)),
				Help: fmt.Sprintf("Whether to start the %s transport.", builtin.Name)},
			Setting{Key: section + ".listen", Port: builtin.Port, Type: address(new(string)),
				Help: "Where it accepts clients."})
	}
	return table
}

// DefaultText is the setting's default with offset added to its port.
func (s Setting) DefaultText(offset int) string {
	if s.Port == 0 {
		return s.Default
	}
	return fmt.Sprintf("127.0.0.1:%d", s.Port+offset)
}
