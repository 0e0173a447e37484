package release_test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestReleasedStoreIsEncryptedAndThenRefusedByTheRelease(t *testing.T) {
	t.Parallel()
	b := released.startBroker(t, "SHOP", brokertest.Options{MQSC: "DEFINE QLOCAL(ORDERS) DEFPSIST(YES)", Listeners: []string{"mqtt"}})
	b.run("", "put", "ORDERS", "from the release")
	b.run("", "pub", "price/apples", "from the release", "--retain", "--persistent")
	b.addKeptSessions()
	b.Stop()

	key, backup := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "backup")
	current.run(t, "", "store", "key", "new", key)
	withKey := []string{"storage.encryption.key_file=" + key}
	b.install(current)
	b.Options.Settings = withKey
	b.Start()
	b.run("", "store", "backup", backup)
	b.Stop()

	before := b.records()
	for key, value := range before {
		if strings.Contains(key+value, "from the release") || strings.Contains(key+value, "apples") {
			t.Errorf("the store has %q under %q", value, key)
		}
	}
	b.install(released)
	b.Options.Settings = nil
	if err := b.TryStart(); err == nil || !strings.Contains(err.Error(), "the store is encrypted; set storage.encryption.key_file") {
		t.Fatalf("starting the release gave: %v", err)
	}
	b.Options.Settings = withKey
	if err := b.TryStart(); err == nil {
		t.Fatal("the release has started with a key")
	}
	b.Options.Settings = nil
	if got := released.try(t, password, "user", "add", "late", "--data", b.DataDir); got.Status == 0 {
		t.Errorf("the release has added a user: %+v", got)
	}
	if got := released.try(t, "", "store", "verify", backup); !strings.Contains(got.Stderr, "the backup is in format 2") {
		t.Errorf("the release says of an encrypted backup: %+v", got)
	}
	if !maps.Equal(b.records(), before) {
		t.Error("the release has changed a store that it refused")
	}

	b.install(current)
	b.Options.Settings = withKey
	b.Start()
	b.expectBodies("ORDERS", "from the release")
	if got := b.run("", "sub", "price/#", "--request-only"); got != "from the release\n" {
		t.Errorf("the retained publication is %q", got)
	}
	b.expectKeptSessions()
}
