package sdk

// PurgeKey never has a value. A [Batch] whose first change deletes it asks the store to purge: to erase from its files,
// and from those of its replicas, all that has been deleted or replaced up to and including that batch. The broker asks
// that when it has encrypted a store. The work may go on after Commit has returned, and after a restart.
//
// A store need not know of this. It then keeps the old bytes until it uses their space again.
const PurgeKey = "\x00purge"

// Purges reports whether the batch starts with the deletion of [PurgeKey].
func (b Batch) Purges() bool { return len(b.Changes) > 0 && string(b.Changes[0].Key) == PurgeKey }
