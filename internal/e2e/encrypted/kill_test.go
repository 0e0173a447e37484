//go:build linux

package encrypted_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/plugin"
)

// Under this name and a built-in store's, the test binary is a killer in that store's place.
const killerPrefix = "graftmq-storage-"

// A killer is a storage plugin that kills its broker and itself, as kill -9 does, as soon as one commit is durable.
type killer struct{ sdk.Store }

func serveIfKiller() {
	if name, isKiller := strings.CutPrefix(filepath.Base(os.Args[0]), killerPrefix); isKiller {
		plugin.ServeStore(func(env sdk.Environment) (sdk.Store, error) {
			store, err := server.Builtins().Stores[name](env)
			return killer{store}, err
		})
		os.Exit(0)
	}
}

func (k killer) Commit(ctx context.Context, b sdk.Batch) error {
	err := k.Store.Commit(ctx, b)
	if err == nil {
		_ = syscall.Kill(os.Getppid(), syscall.SIGKILL) // The test notices a broker that lives.
		os.Exit(1)
	}
	return err
}

func (k killer) Redundancy(ctx context.Context) (sdk.Redundancy, error) {
	return sdk.RedundancyOf(ctx, k.Store)
}

func (k killer) Start(ctx context.Context) (string, error) { return sdk.StartStore(ctx, k.Store) }

func (k killer) Administer(ctx context.Context, change sdk.GroupChange) (string, error) {
	return sdk.AdministerStore(ctx, k.Store, change)
}

var conversionStarted = regexp.MustCompile(`before it is encrypted|encrypting the store`)

// TestEncryptingAndRotatingSurviveAKillAfterEachCommit lets each start make one commit.
func TestEncryptingAndRotatingSurviveAKillAfterEachCommit(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"wal", "raft", "postgres"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			s, old, next, killers := newSite(t, store, 1), newKey(t), newKey(t), t.TempDir()
			self, err := os.Executable()
			check(t, err)
			check(t, os.Symlink(self, filepath.Join(killers, killerPrefix+store)))
			i := s.start()
			i.plant(t)
			i.putFiller(t, 4<<20) // which ends a commit of the conversion in the middle of the store
			i.stop()
			for _, keys := range [][]string{{old.current()}, {next.current(), old.previous()}} {
				kills := 0
				// A start that has nothing left to convert is killed at the broker's own first commit.
				for converting := true; converting; kills++ {
					logged := len(i.Log())
					i.launch(append(slices.Clone(keys), "plugins.dir="+killers)...)
					const killed = -1
					status := i.Wait()
					if i.up = false; status != killed {
						t.Fatalf("the broker ended with status %d", status)
					}
					i.awaitFree(t, keys...)
					converting = conversionStarted.MatchString(i.Log()[logged:])
					if kills == 1 {
						i.expectRefusal(t, "storage.encryption.key_file")
					}
				}
				if kills < 5 {
					t.Errorf("there were only %d kills", kills)
				}
				s.start(keys[0]).expectPlanted(t)
				s.awaitPurge(markers)
				i.stop()
			}
			expectNone(t, s.files(), []string{firstGeneration})
		})
	}
}
