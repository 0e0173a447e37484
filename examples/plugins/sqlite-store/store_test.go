package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/storetest"
)

func TestConformance(t *testing.T) { storetest.Run(t, newStore, nil) }

func TestOtherFileIsRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd %41 name #1.db")
	if err := os.WriteFile(path, []byte(strings.Repeat("not a database\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	store, err := newStore(sdk.Environment{Settings: sdk.Settings{"path": path}})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if _, err := store.Acquire(t.Context()); !errors.Is(err, sdk.ErrDamaged) || !strings.Contains(err.Error(), path) {
		t.Fatalf("got %v", err)
	}
}
