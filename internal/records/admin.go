package broker

import (
	"context"
	"iter"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/records"
)

// ChangeRecords stores some records, in place of any of the same kind and name, and deletes others, all or none.
// Everything in a record must be UTF-8.
func (b *Broker) ChangeRecords(ctx context.Context, put, remove []format.Record) error {
	return b.change(ctx, func() error {
		for _, r := range remove {
			b.records.Delete(r)
		}
		for _, r := range put {
			b.records.Put(r)
		}
		return nil
	})
}

// Record returns the record of that kind and name.
func (b *Broker) Record(kind, name string) (format.Record, bool) { return b.records.LookUp(kind, name) }

// Records lists the records of a kind whose names start with prefix.
func (b *Broker) Records(kind, prefix string) iter.Seq[format.Record] {
	return b.records.List(kind, prefix)
}

// Detach ends an attachment, and reports whether its record went with a change.
func (b *Broker) Detach(a *records.Attachment) (stored bool) { return b.records.Detach(a) }

// AttachLocked stores a record in the same commit as the change that a [rights.Authority] is being told of, and so only
// that may call it. committed is called, without the lock, once the record is on disk.
func (b *Broker) AttachLocked(r format.Record, committed func()) {
	b.records.Put(r)
	b.journal.Hurry()
	b.journal.WhenCommitted(func(err error) {
		if err == nil {
			committed()
		}
	})
}
