// Package config merges the broker's settings from defaults, a YAML file, GRAFTMQ_* variables and flags, and
// remembers where each came from. Every setting is declared once, in table.go.
package config

import (
	"log/slog"
	"time"
)

// A Config is a checked set of settings.
type Config struct {
	Name       string
	DataDir    string
	MQSC       []string
	PortOffset int

	MemoryBytes      int64
	SpillBytes       int64
	MaxSubscriptions int
	MaxConnections   int
	DuplicateWindow  time.Duration
	ShutdownTimeout  time.Duration

	LogLevel  slog.Level
	LogFormat string

	TraceBodies     bool
	TraceProperties bool
	StatisticsEvery time.Duration

	PluginMode         string
	PluginDir          string
	StoragePlugin      string
	ExtendedPrecedence int

	Encryption Encryption

	Native    Listener
	NativeTLS TLS
	Console   Listener
	Auth      Auth

	NetworkTLS PeerTLS
	Labels     map[string]string
	Cluster    Cluster

	ConsoleTLS   TLS
	ConsoleHosts []string
	ConsoleOIDC  SignIn

	// NotedStore is the data folder's note of its store, as package datadir reads it.
	NotedStore    string
	storeRecalled bool

	table   []Setting
	entries map[string]Entry
}

// Encryption names the files of the store's keys. Without a KeyFile the store is not encrypted.
type Encryption struct {
	KeyFile, PreviousKeyFile string
}

// The keys of those settings. Their section is the broker's own, though it stands among those of storage plugins.
const (
	encryptionSection  = "storage.encryption"
	KeyFileKey         = encryptionSection + ".key_file"
	PreviousKeyFileKey = encryptionSection + ".previous_key_file"
)

// A Listener is a socket that the broker itself serves.
type Listener struct {
	Enabled bool
	Listen  string
}

// TLS names a listener's PEM files. Without any, it has no TLS.
type TLS struct {
	Cert, Key, ClientCA, CRL string
}

// PeerTLS names the PEM files by which brokers prove themselves to each other. Without any, they trust each other on loopback.
type PeerTLS struct {
	Cert, Key, CA, CRL string
}

// Cluster says where a full repository keeps its records: in embedded etcd, unless there are Endpoints.
type Cluster struct {
	Listen, Advertise string

	Endpoints              []string
	Prefix, User, Password string
	EtcdTLS                PeerTLS
}

// Auth says who must log in, and who is asked beside the broker's own users.
type Auth struct {
	// Required and AllowAnonymous override the rule that clients must log in just when a listener is not on a loopback address.
	Required, AllowAnonymous bool

	Plugins, AdminGroups []string
	Timeout              time.Duration
}

// SignIn is how the console is known to an OpenID Connect issuer.
type SignIn struct {
	Enabled                bool
	ClientID, ClientSecret string
	Scopes                 []string
}

// An Entry is a setting's value as it was written, and where: "default", "FILE:LINE", a variable's name or a flag.
type Entry struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// FromDefault is the Source of a setting that nobody has set.
const FromDefault = "default"

// Entry returns the setting with that key. Its Source is empty if there is none.
func (c *Config) Entry(key string) Entry { return c.entries[key] }

// Table lists the declared settings, in the order of the manual.
func (c *Config) Table() []Setting { return c.table }
