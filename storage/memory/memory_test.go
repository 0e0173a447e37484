package memory_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/storetest"
	"github.com/graftmq/graftmq/storage/memory"
)

func TestConformance(t *testing.T) { storetest.Run(t, memory.New, nil) }

func TestMaxBytes(t *testing.T) {
	store, err := memory.New(sdk.Environment{Settings: sdk.Settings{"max_bytes": "10"}})
	if err != nil {
		t.Fatal(err)
	}
	lease, err := store.Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		key, value string
		useReserve bool
		want       error
		stored     string
	}{
		{key: "a", value: "123456789", stored: "123456789"},
		{key: "a", value: "987654321", stored: "987654321"},
		{key: "b", value: "1", want: sdk.ErrFull},
		{key: "b", value: "1", useReserve: true, stored: "1"},
		{key: "c", want: sdk.ErrFull},
		{key: "a", useReserve: true},
		{key: "c", value: "1", stored: "1"},
	} {
		changes := []sdk.Change{{Key: []byte(step.key), Value: []byte(step.value)}}
		err := store.Commit(t.Context(), sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + 1, Changes: changes, UseReserve: step.useReserve})
		if !errors.Is(err, step.want) {
			t.Fatalf("%+v: got %v", step, err)
		}
		if err == nil {
			lease.Sequence++
		}
		if values, err := store.Get(t.Context(), [][]byte{changes[0].Key}); err != nil || string(values[0]) != step.stored {
			t.Fatalf("%+v: the store has %q, %v", step, values, err)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for key, value := range map[string]string{"max_bytes": "-1", "max_byte": "1"} {
		if _, err := memory.New(sdk.Environment{Settings: sdk.Settings{key: value}}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s = %s: got %v", key, value, err)
		}
	}
}
