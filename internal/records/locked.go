package records

import "github.com/graftmq/graftmq/internal/format"

// Get is [Table.LookUp] for a caller that holds the lock, and so can change the record in the same step.
func (t *Table) Get(kind, name string) (format.Record, bool) { return t.byKey.Get(listKey(kind, name)) }
