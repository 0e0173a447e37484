package records

import (
	"context"
	"iter"

	"github.com/graftmq/graftmq/internal/format"
)

// An Admin is a table as other packages use it. Its methods take the lock, unless their comments say otherwise.
type Admin struct {
	Table *Table
	// Change takes the lock, applies a change, and waits until it is on disk.
	Change func(context.Context, func() error) error
}

// ChangeRecords stores some records, in place of any of the same kind and name, and deletes others, all or none.
// Everything in a record must be UTF-8.
func (r Admin) ChangeRecords(ctx context.Context, put, remove []format.Record) error {
	return r.Change(ctx, func() error {
		for _, record := range remove {
			r.Table.Delete(record)
		}
		for _, record := range put {
			r.Table.Put(record)
		}
		return nil
	})
}

// Record returns the record of that kind and name.
func (r Admin) Record(kind, name string) (format.Record, bool) { return r.Table.LookUp(kind, name) }

// Records lists the records of a kind whose names start with prefix.
func (r Admin) Records(kind, prefix string) iter.Seq[format.Record] {
	return r.Table.List(kind, prefix)
}

// Detach ends an attachment, and reports whether its record went with a change.
func (r Admin) Detach(a *Attachment) (stored bool) { return r.Table.Detach(a) }

// AttachLocked stores a record in the same commit as the change that the broker's authority is being told of, and so only
// that may call it, under the lock. committed is called, without the lock, once the record is on disk.
func (r Admin) AttachLocked(record format.Record, committed func()) {
	r.Table.Put(record)
	r.Table.journal.Hurry()
	r.Table.journal.WhenCommitted(func(err error) {
		if err == nil {
			committed()
		}
	})
}
