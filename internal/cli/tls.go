package cli

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/graftmq/graftmq/sdk/client"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

type tlsFlags struct {
	enabled                   bool
	ca, cert, key, serverName string
}

func (f *tlsFlags) declare(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "tls", false, "connect with TLS, as any other --tls flag does (default $GRAFTMQ_TLS)")
	flags.StringVar(&f.ca, "tls-ca", "", "trust the authorities in this PEM `FILE` instead of the system's (default $GRAFTMQ_TLS_CA)")
	flags.StringVar(&f.cert, "tls-cert", "", "show the client certificate in this PEM `FILE` (default $GRAFTMQ_TLS_CERT)")
	flags.StringVar(&f.key, "tls-key", "", "the PEM `FILE` with that certificate's private key (default $GRAFTMQ_TLS_KEY)")
	flags.StringVar(&f.serverName, "tls-server-name", "", "expect this `NAME` in the broker's certificate (default $GRAFTMQ_TLS_SERVER_NAME, or the host)")
}

// tlsConfig is nil unless the flags or variables ask for TLS.
func (a *app) tlsConfig() (*tls.Config, error) {
	f := a.connection.tls
	f.ca, f.serverName = cmp.Or(f.ca, a.getenv("GRAFTMQ_TLS_CA")), cmp.Or(f.serverName, a.getenv("GRAFTMQ_TLS_SERVER_NAME"))
	f.cert, f.key = cmp.Or(f.cert, a.getenv("GRAFTMQ_TLS_CERT")), cmp.Or(f.key, a.getenv("GRAFTMQ_TLS_KEY"))
	enabled, err := strconv.ParseBool(cmp.Or(a.getenv("GRAFTMQ_TLS"), "false"))
	switch {
	case err != nil:
		return nil, usagef("GRAFTMQ_TLS is %q, and must be true or false", a.getenv("GRAFTMQ_TLS"))
	case !enabled && f == tlsFlags{}:
		return nil, nil
	case (f.cert == "") != (f.key == ""):
		return nil, usagef("--tls-cert and --tls-key go together")
	}
	settings, err := tlsfiles.Files{Cert: f.cert, Key: f.key, CA: f.ca}.Load()
	if err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	settings.ServerName = f.serverName
	return settings, nil
}

// warnOfBarePassword speaks up before a password leaves the machine without TLS.
func (a *app) warnOfBarePassword(options client.Options) {
	if options.TLS != nil || options.Password == "" {
		return
	}
	for _, address := range options.Addresses {
		host, _, _ := net.SplitHostPort(address)
		if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && host != "localhost" && host != "" {
			fmt.Fprintf(a.Stderr, "graftmq: warning: the password goes to %s unencrypted; use --tls\n", address)
			return
		}
	}
}
