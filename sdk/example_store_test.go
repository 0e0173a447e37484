package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/memory"
)

// These are the calls that a broker makes of a storage plugin.
func ExampleStore() {
	ctx := context.Background()
	store, err := memory.New(sdk.Environment{Log: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	lease, _ := store.Acquire(ctx)
	batch := sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + 1, Changes: []sdk.Change{
		{Key: []byte("pears"), Value: []byte("0.55")},
		{Key: []byte("apples"), Value: []byte("0.40")},
	}}
	fmt.Println("commit:", store.Commit(ctx, batch))

	// Had that failed with an unknown outcome, the next lease would tell whether the batch was applied.
	lease, _ = store.Acquire(ctx)
	fmt.Println("applied:", lease.Sequence == batch.Sequence)

	batch.Sequence++
	fmt.Println("the old epoch is fenced:", errors.Is(store.Commit(ctx, batch), sdk.ErrFenced))

	_, _ = store.Scan(ctx, sdk.Range{}, func(key, value []byte) error {
		fmt.Printf("%s=%s\n", key, value)
		return nil
	})
	// Output:
	// commit: <nil>
	// applied: true
	// the old epoch is fenced: true
	// apples=0.40
	// pears=0.55
}
