package storetool

import (
	"context"
	"maps"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/postgres"
	"github.com/graftmq/graftmq/storage/raft"
	"github.com/graftmq/graftmq/storage/wal"
)

// peeks read one key of a built-in store without acquiring it.
var peeks = map[string]func(context.Context, sdk.Environment, []byte) ([]byte, error){walPlugin: wal.Peek, "raft": raft.Peek, "postgres": postgres.Peek}

// CheckKeys refuses keys that are known not to fit a plugin's store, before that is acquired. So a refusal does not even
// raise the store's epoch, and a standby is refused when it starts and not when it is needed. Whatever cannot be known
// this early is found by whoever reads the store.
func CheckKeys(ctx context.Context, settings *config.Config, plugin string, keys encryption.Keys) error {
	peek := peeks[plugin]
	if err := keys.CheckCurrent(); err != nil || peek == nil {
		return err
	}
	env := sdk.Environment{BrokerName: settings.Name, DataDir: place{plugin, settings.DataDir}.dir(), Settings: settings.Plugins(config.Storage)[plugin]}
	// The host keeps these from a plugin.
	maps.DeleteFunc(env.Settings, func(key, _ string) bool { return key == "mode" || key == "sha256" || key == "env" })
	if header, _ := peek(ctx, env, []byte(encryption.HeaderKey)); header != nil {
		return keys.Check(header)
	}
	return nil
}

func (t Tool) checkKeys(ctx context.Context, p place) error {
	return CheckKeys(ctx, t.Settings, p.plugin, t.Keys)
}

func (t Tool) foundDamage(damage error) { t.Found(damage.Error()) }
