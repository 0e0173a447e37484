package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/internal/row"
	"github.com/graftmq/graftmq/sdk"
)

// An Identity says whose store it is, and in which format.
type Identity struct {
	Format int    `json:"Format"`
	Name   string `json:"Name"`
	// UpgradingFrom, unless zero, says that some records may still be in that earlier format.
	UpgradingFrom int `json:"UpgradingFrom,omitempty"`
}

// Check refuses a format that is newer than this release.
func (id Identity) Check() error {
	if id.Format > Version {
		return fmt.Errorf("the store is in format %d, and this release reads up to format %d; use a newer one", id.Format, Version)
	}
	return nil
}

// Current reports that the store needs no upgrade, so that it has all that an upgrade works out from its entries.
func (id Identity) Current() bool { return id.oldest() >= Version }

// oldest is the format of the store's oldest records.
func (id Identity) oldest() int { return cmp.Or(id.UpgradingFrom, id.Format) }

// A step brings the records of one kind up to a version. It leaves a record that is there already as it is, so an
// upgrade that was cut short can simply start again.
type step struct {
	version int
	kind    Kind
	convert func(key, value []byte) ([]byte, error)
}

var steps = []step{
	{2, KindSummary, extendSummary},
	{2, KindClient, dropEmptyWillMessage},
	{2, KindSubscription, addProxyCluster},
	{2, KindQueue, addQueueFields},
}

// extendSummary marks no entry, since format 1 kept no trace of deliveries. It leaves the bytes to [readBacklogs].
func extendSummary(key, value []byte) ([]byte, error) {
	if _, err := DecodeSummary(key, value); err == nil {
		return value, nil
	}
	value = row.AppendNumber(row.AppendNumber(slices.Clip(value), 0), 0)
	_, err := DecodeSummary(key, value)
	return value, err
}

// dropEmptyWillMessage rewrites a client's record without the empty message that format 1 had among a will's options.
func dropEmptyWillMessage(key, value []byte) ([]byte, error) {
	err := FromJSON(func(r *ClientRecord) error {
		if r.Will != nil {
			value = JSON(r)
		}
		return nil
	})(key, value)
	return value, err
}

// addProxyCluster takes a proxy's cluster from its name, the only place where format 1 had it.
func addProxyCluster(key, value []byte) ([]byte, error) {
	err := FromJSON(func(r *SubscriptionRecord) error {
		if words := strings.SplitN(r.Name, " ", 3); r.Proxy && len(words) == 3 {
			r.ProxyCluster = words[1]
			value = JSON(r)
		}
		return nil
	})(key, value)
	return value, err
}

// addQueueFields gives MAXFSIZE, STREAMQ and STRMQOS their fields. Format 1 kept them among the attributes that are not acted on.
func addQueueFields(key, value []byte) ([]byte, error) {
	err := FromJSON(func(r *QueueRecord) error {
		extras := len(r.Extra)
		if megabytes, err := strconv.Atoi(r.Extra["MAXFSIZE"]); err == nil {
			delete(r.Extra, "MAXFSIZE")
			r.MaxMegabytes = &megabytes
		}
		r.StreamQueue, r.MustStream = cmp.Or(r.StreamQueue, r.Extra["STREAMQ"]), r.MustStream || r.Extra["STRMQOS"] == "MUSTDUP"
		delete(r.Extra, "STREAMQ")
		delete(r.Extra, "STRMQOS")
		if len(r.Extra) < extras {
			value = JSON(r)
		}
		return nil
	})(key, value)
	return value, err
}

// Upgraded returns a record of this store as it is in the current format, for a tool that leaves the store as it is.
func (id Identity) Upgraded(key, value []byte) (_ []byte, err error) {
	for _, s := range steps {
		if s.version > id.oldest() && s.kind == Kind(key[0]) && err == nil {
			value, err = s.convert(key, value)
		}
	}
	return value, err
}

// upgradePage is how many records an upgrade converts in one commit.
const upgradePage = 1000

// Upgrade brings a store with that identity to the current format, a page of records to each commit. The first commit
// keeps older releases out, and the last says that the work is done. If a crash comes between them, the next start does
// the work again.
func Upgrade(id Identity, scan func(sdk.Range) ([]sdk.Change, error), commit func([]sdk.Change) error) error {
	if id.Current() {
		return nil
	}
	setIdentity := func(upgradingFrom int) error {
		return commit([]sdk.Change{{Key: KindIdentity.Key(), Value: JSON(Identity{Version, id.Name, upgradingFrom})}})
	}
	if err := setIdentity(id.oldest()); err != nil {
		return err
	}
	store := upgrading{scan, commit}
	for _, s := range steps {
		if s.version <= id.oldest() {
			continue
		}
		if err := store.rewrite(s.kind, s.convert); err != nil {
			return err
		}
	}
	if err := readBacklogs(store); err != nil {
		return err
	}
	if err := moveRetained(store); err != nil {
		return err
	}
	return setIdentity(0)
}

// readBacklogs indexes the entries that expire, and gives each summary the bytes of its entries. Format 1 amended no
// block. Damage to a backlog stops only its own queue, when consumers come to it, so it does not stop the upgrade.
func readBacklogs(store upgrading) error {
	var backlogs []uint64
	err := store.each(KindSummary.Range(), func(key, _ []byte) ([]sdk.Change, error) {
		backlog, err := NumberIn(key)
		backlogs = append(backlogs, backlog)
		return nil, err
	})
	sizes := map[uint64]int{}
	for err == nil && len(backlogs) > 0 {
		reading := backlogs[0]
		err = store.each(sdk.Range{Start: KindEntry.Numbered(reading), End: KindEntry.Range().End}, func(key, value []byte) ([]sdk.Change, error) {
			reading, _ = NumberIn(key)
			last, entries, _ := DecodeBlock(key, value, nil)
			for _, e := range entries {
				sizes[reading] += e.Message.Size
			}
			if expiry := ExpiryOf(entries, &Amendment{}); expiry != Never {
				return []sdk.Change{{Key: AppendExpiryKey(nil, reading, expiry, last), Value: ExpiryValue}}, nil
			}
			return nil, nil
		})
		if !errors.Is(err, sdk.ErrDamaged) {
			break
		}
		next, _ := slices.BinarySearch(backlogs, reading+1)
		backlogs, err = backlogs[max(next, 1):], nil
	}
	if err != nil {
		return err
	}
	return store.rewrite(KindSummary, func(key, value []byte) ([]byte, error) {
		summary, err := DecodeSummary(key, value)
		summary.Bytes = sizes[summary.Backlog]
		return summary.Encode(), err
	})
}

// upgrading is a store that is being upgraded.
type upgrading struct {
	scan   func(sdk.Range) ([]sdk.Change, error)
	commit func([]sdk.Change) error
}

func (u upgrading) rewrite(kind Kind, convert func(key, value []byte) ([]byte, error)) error {
	return u.each(kind.Range(), func(key, value []byte) ([]sdk.Change, error) {
		converted, err := convert(key, value)
		if err != nil || bytes.Equal(converted, value) {
			return nil, err
		}
		return []sdk.Change{{Key: key, Value: converted}}, nil
	})
}

// each commits the changes that follow from each record in a range, as far as the store can read.
func (u upgrading) each(page sdk.Range, changesFor func(key, value []byte) ([]sdk.Change, error)) error {
	page.Limit = upgradePage
	for {
		records, unread := u.scan(page)
		if len(records) == 0 {
			return unread
		}
		var changes []sdk.Change
		for _, record := range records {
			more, err := changesFor(record.Key, record.Value)
			if err != nil {
				return err
			}
			changes = append(changes, more...)
		}
		// Even an empty commit renews the broker's lease on the store.
		if err := cmp.Or(u.commit(changes), unread); err != nil {
			return err
		}
		page.Start = append(slices.Clip(records[len(records)-1].Key), 0)
	}
}
