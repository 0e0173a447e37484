// Package handshake holds what a broker and a plugin must agree on before the first call. The comment at the
// top of sdk/proto/graftmq/v1/plugin.proto is its specification.
package handshake

import (
	"context"

	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

const (
	// Version changes only when old plugins can no longer work. New fields and optional calls leave it alone.
	Version = 1
	// TokenVariable gives a plugin the secret that comes with every call, under TokenMetadata.
	TokenVariable = "GRAFTMQ_PLUGIN_TOKEN"
	TokenMetadata = "graftmq-token"
)

// Config is go-plugin's part of the agreement.
var Config = goplugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: "GRAFTMQ_PLUGIN", MagicCookieValue: "1"}

// Plugins is go-plugin's view of a process. register adds its services; the broker's side passes nil.
func Plugins(register func(*grpc.Server)) goplugin.PluginSet {
	return goplugin.PluginSet{"graftmq": services{register: register}}
}

type services struct {
	goplugin.NetRPCUnsupportedPlugin
	register func(*grpc.Server)
}

func (s services) GRPCServer(_ *goplugin.GRPCBroker, server *grpc.Server) error {
	s.register(server)
	return nil
}

func (services) GRPCClient(_ context.Context, _ *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
