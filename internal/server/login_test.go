package server

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/config"
)

func TestWhoMustLogIn(t *testing.T) {
	const noTLS, open = "has no TLS", "may do everything"
	for _, test := range []struct {
		name, listener, address string
		settings                []string
		policy                  auth.Access
		warnings                []string
	}{
		{name: "loopback", listener: "grpc", address: "127.8.0.1:1"},
		{name: "IPv6 loopback", listener: "grpc", address: "[::1]:1"},
		{name: "asked for", listener: "grpc", address: "127.0.0.1:1", settings: []string{"auth.required=true"}, policy: auth.OpenToNobody},
		{name: "every interface", listener: "grpc", address: "0.0.0.0:1", policy: auth.OpenToAccount, warnings: []string{noTLS}},
		{name: "every IPv6 interface", listener: "grpc", address: "[::]:1", policy: auth.OpenToAccount, warnings: []string{noTLS}},
		{name: "a host name from a plugin", listener: "mine", address: "localhost:1", policy: auth.OpenToAccount, warnings: []string{noTLS}},
		{name: "a plugin's second address", listener: "mine.2", address: "192.0.2.1:1", policy: auth.OpenToAccount, warnings: []string{"transports.mine.tls.cert"}},
		{name: "a plugin with TLS", listener: "mine", address: "192.0.2.1:1", settings: []string{"transports.mine.tls.cert=c"}, policy: auth.OpenToAccount},
		{name: "native TLS", listener: "grpc", address: "192.0.2.1:1", settings: []string{"transports.grpc.tls.cert=c"}, policy: auth.OpenToAccount},
		{name: "the console", listener: "console", address: "192.0.2.1:1", policy: auth.OpenToAccount, warnings: []string{"set console.tls.cert"}},
		{name: "the console with TLS", listener: "console", address: "192.0.2.1:1", settings: []string{"console.tls.cert=c"}, policy: auth.OpenToAccount},
		{name: "the default spelled out", listener: "grpc", address: "192.0.2.1:1", settings: []string{"auth.required=false"}, policy: auth.OpenToAccount, warnings: []string{noTLS}},
		{name: "switched off", listener: "grpc", address: "192.0.2.1:1", settings: []string{"auth.insecure_allow_anonymous=true"}, policy: auth.OpenToAll, warnings: []string{open, noTLS}},
	} {
		t.Run(test.name, func(t *testing.T) {
			addresses := map[string]string{"a": "127.0.0.1:2", test.listener: test.address, "z": "127.0.0.1:3"}
			policy, warnings, err := loginPolicy(settingsOf(t, test.settings...), addresses)
			if err != nil || policy != test.policy || len(warnings) != len(test.warnings) {
				t.Fatalf("got policy %v, warnings %q, error %v", policy, warnings, err)
			}
			for i, want := range test.warnings {
				if !strings.Contains(warnings[i], want) {
					t.Errorf("warning %q lacks %q", warnings[i], want)
				}
			}
		})
	}
	if _, _, err := loginPolicy(settingsOf(t, "auth.required=true", "auth.insecure_allow_anonymous=true"), nil); err == nil {
		t.Error("settings that contradict each other were accepted")
	}
}

func settingsOf(t *testing.T, pairs ...string) *config.Config {
	var sources config.Sources
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		sources.Flags = append(sources.Flags, config.Entry{Key: key, Value: value, Source: "--set"})
	}
	c, err := config.Load(sources, builtinSections())
	if err != nil {
		t.Fatal(err)
	}
	return c
}
