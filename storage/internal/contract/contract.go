// Package contract holds the rules of sdk.Store that do not depend on where the data is kept.
package contract

import (
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
)

// The errors of a store that is not in use.
var (
	ErrNotAcquired = errors.New("the store has not been acquired")
	ErrClosed      = errors.New("the store is closed")
)

const maxValueBytes = sdk.MaxBodyBytes + 2*sdk.MaxHeaderBytes

// CheckEpoch refuses any epoch but the owner's.
func CheckEpoch(owner sdk.Lease, epoch uint64) error {
	if epoch != owner.Epoch {
		return fmt.Errorf("%w: its epoch is %d, not %d", sdk.ErrFenced, owner.Epoch, epoch)
	}
	return nil
}

// CheckBatch refuses a batch that is not the owner's next, or that is malformed.
func CheckBatch(owner sdk.Lease, b sdk.Batch) error {
	if err := CheckEpoch(owner, b.Epoch); err != nil {
		return err
	}
	if b.Sequence != owner.Sequence+1 {
		return fmt.Errorf("commit %d does not follow the last one, %d", b.Sequence, owner.Sequence)
	}
	for i, c := range b.Changes {
		if len(c.Key) == 0 || len(c.Key) > sdk.MaxKeyBytes {
			return fmt.Errorf("change %d has a key of %d bytes, outside 1 to %d", i, len(c.Key), sdk.MaxKeyBytes)
		}
		if len(c.Value) > maxValueBytes {
			return fmt.Errorf("change %d has a value of %d bytes, above %d", i, len(c.Value), maxValueBytes)
		}
	}
	return nil
}
