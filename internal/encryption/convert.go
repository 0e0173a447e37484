package encryption

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A conversion moves a store's records into a new generation, from the one before or from no encryption. Each commit
// writes a page of records and deletes their old forms, so whatever is still old is what is left to do, and any owner
// with the keys can go on after a crash. The first commit names the new key, and the last asks for a purge.
type conversion struct {
	*session
	header header
	// from is nil if the old records are not encrypted.
	from *codec
	log  *slog.Logger
	// pageLimit is about how many records make a page.
	pageLimit int
}

const (
	pageBytes, pageRecords = 4 << 20, 4096
	reportEvery            = 10 * time.Second
)

// newConversion needs the keys that the header names.
func (s *Store) newConversion(lease sdk.Lease, h header) *conversion {
	keys := s.options.Keys
	c := &conversion{
		session: newSession(s.inner, lease, newGeneration(h.Generation, keys.Current)), header: h,
		log: s.options.Log.With("key", h.Key), pageLimit: pageRecords,
	}
	if h.PreviousKey != "" {
		c.from, c.log = newGeneration(h.Generation-1, keys.Previous).newCodec(), c.log.With("previous_key", h.PreviousKey)
	}
	return c
}

// startConversion takes the zero header for a store that is not encrypted. Once it has committed, no broker serves until
// the work is done. So it first makes sure that every record can be read, and that there is room.
func (s *Store) startConversion(ctx context.Context, lease sdk.Lease, old header) (*session, error) {
	c := s.newConversion(lease, header{Format: version, Generation: old.Generation + 1, Key: s.options.Keys.Current.id, Converting: true, PreviousKey: old.Key})
	c.log.Info("checking the store before it is encrypted")
	growth, keepLease := 0, c.leaseKeeper(ctx)
	err := s.options.Keys.Decrypted(ReaderOf(ctx, s.inner), nil)(func(key, value []byte) error {
		if format.Kind(key[0]) == format.KindIdentity {
			return format.FromJSON(s.checkIdentity)(key, value)
		}
		if growth += recordOverhead; layouts[key[0]].Sorted {
			growth += 2 * len(key)
		}
		return keepLease()
	})
	if err == nil {
		if old.Generation > 0 {
			growth = 0
		}
		c.unwritten = c.header.changes()
		err = c.commitNext(ctx, sdk.Batch{Headroom: growth + pageBytes})
	}
	switch {
	case errors.Is(err, sdk.ErrFull):
		return nil, refusal{fmt.Errorf("there is no room to encrypt the store, which is left as it is; give it more space, or consume messages first: %w", err)}
	case err != nil:
		return nil, err
	}
	return c.finish(ctx)
}

// checkIdentity keeps a newer format from being converted, since its kinds of key may have other layouts.
func (s *Store) checkIdentity(id *format.Identity) error {
	if err := id.Check(); err != nil {
		return refusal{err}
	}
	if name := s.options.Broker; name != "" && id.Name != "" && name != id.Name {
		return refusal{fmt.Errorf("the store belongs to broker %s, not %s, and is left as it is; start with --name %[1]s, or use another data folder", id.Name, name)}
	}
	return nil
}

func (c *conversion) commitNext(ctx context.Context, b sdk.Batch) error {
	b.Epoch, b.Sequence = c.epoch, c.sequence.Load()+1
	return c.commit(ctx, b)
}

func (c *conversion) finish(ctx context.Context) (*session, error) {
	c.log.Info("encrypting the store; clients are admitted when that is done")
	err := c.convertAll(ctx)
	if err == nil {
		c.header.Converting, c.header.PreviousKey = false, ""
		c.unwritten = c.header.changes()
		err = c.commitNext(ctx, sdk.Batch{UseReserve: true})
	}
	if err != nil {
		return nil, fmt.Errorf("encrypting the store, which the next start with the same keys goes on with: %w", err)
	}
	c.log.Info("the store is now encrypted, and needs no other key")
	return c.session, nil
}

func (c *conversion) convertAll(ctx context.Context) error {
	// All that is old sorts after the new generation's prefix.
	start, records, reported := prefixOf(c.header.Generation-1), 0, time.Now()
	for {
		old, err := c.readPage(ctx, start)
		if err != nil || len(old) == 0 {
			return err
		}
		if err := c.convert(ctx, old); err != nil {
			return err
		}
		start = append(slices.Clip(old[len(old)-1].Key), 0)
		if records += len(old); time.Since(reported) > reportEvery {
			reported = time.Now()
			c.log.Info("still encrypting the store", "records", records)
		}
	}
}

var errPageFull = errors.New("the page is full")

func (c *conversion) readPage(ctx context.Context, start []byte) (page []sdk.Change, _ error) {
	size := 0
	_, err := c.inner.Scan(ctx, sdk.Range{Start: start, Limit: c.pageLimit}, func(key, value []byte) error {
		page, size = append(page, sdk.Change{Key: key, Value: value}), size+len(key)+len(value)
		if size >= pageBytes {
			return errPageFull
		}
		return nil
	})
	// A store that is stopped short has read ahead for nothing, so the next limit is what would have filled this page.
	c.pageLimit = min(max(len(page)*(pageBytes/1024)/(size/1024+1), 1), pageRecords)
	if errors.Is(err, errPageFull) {
		return page, nil
	}
	return page, err
}

// convert drops the nodes of the old index, since committing the records builds a new one.
func (c *conversion) convert(ctx context.Context, old []sdk.Change) (err error) {
	changes := make([]sdk.Change, 0, len(old))
	for _, record := range old {
		c.unwritten = append(c.unwritten, sdk.Change{Key: record.Key})
		switch {
		case c.from == nil:
		case generationOf(record.Key) != c.from.number:
			return undecryptable(record.Key)
		default:
			if record.Key, record.Value, err = c.from.decode(record.Key, record.Value); err != nil {
				return err
			}
		}
		if record.Key[0] != nodeKind {
			changes = append(changes, record)
		}
	}
	return c.commitNext(ctx, sdk.Batch{Changes: changes, UseReserve: true})
}
