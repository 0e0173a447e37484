package storetool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/storetool/verify"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/wal"
)

// Verify checks every record of the store. A wal store is only read, and past any damage; any other is acquired, and
// read up to its first.
func (t Tool) Verify(ctx context.Context) (_ verify.Contents, err error) {
	p := t.place(t.Settings.StoragePlugin)
	if err := cmp.Or(p.expect(), t.Keys.CheckCurrent()); err != nil {
		return verify.Contents{}, err
	}
	read := t.inspect(ctx, p)
	if p.plugin != walPlugin {
		var h *held
		if h, read, err = t.holdData(ctx, p, t.foundDamage); err != nil {
			return verify.Contents{}, err
		}
		defer func() { err = errors.Join(err, h.release()) }()
	}
	contents, err := verify.Store(t.step("checking", unknownBytes, read), t.Found)
	return contents, p.explain(err)
}

// VerifyBackup checks every record of a backup, whose size is negative if it is not known.
func (t Tool) VerifyBackup(from io.Reader, size int64) (verify.Contents, error) {
	backup, err := openArchive(from)
	if err == nil {
		err = backup.unlock(t.Keys)
	}
	if err != nil {
		return verify.Contents{}, err
	}
	return verify.Store(t.step("reading", size, backup.read), t.Found)
}

// ReceiveBackup is like [Tool.VerifyBackup] for a caller that has no keys. Of an encrypted backup it tests the checksums,
// and returns only the broker's name, the size and the key's id.
func (t Tool) ReceiveBackup(from io.Reader) (_ verify.Contents, keyID string, _ error) {
	backup, err := openArchive(from)
	if err != nil {
		return verify.Contents{}, "", err
	}
	if backup.Key == "" {
		contents, err := verify.Store(t.step("reading", unknownBytes, backup.read), t.Found)
		return contents, "", err
	}
	t.Step("reading", unknownBytes)
	err = backup.skim(t.Advance)
	return verify.Contents{Broker: backup.Broker, Bytes: backup.next}, backup.Key, err
}

// Backup writes the store as a backup, which is encrypted if there is a key.
func (t Tool) Backup(ctx context.Context, to io.Writer) (_ verify.Contents, err error) {
	source, read, err := t.holdData(ctx, t.place(t.Settings.StoragePlugin), nil)
	if err != nil {
		return verify.Contents{}, err
	}
	defer func() { err = errors.Join(source.explain(err), source.release()) }()
	contents, err := verify.Store(t.step("checking", unknownBytes, read), t.Found)
	if err != nil {
		return contents, err
	}
	return contents, WriteBackup(to, contents.Broker, t.Keys.Current, t.step("copying", contents.Bytes, read))
}

// Restore fills the store, which must be empty, from a backup. With only a previous key, it takes the encryption off.
func (t Tool) Restore(ctx context.Context, from io.Reader, size int64) (_ verify.Contents, err error) {
	backup, err := openArchive(from)
	if err == nil {
		err = backup.unlock(t.Keys)
	}
	if err != nil {
		return verify.Contents{}, err
	}
	target, err := t.startLoading(ctx, t.place(t.Settings.StoragePlugin), backup.Broker)
	if err != nil {
		return verify.Contents{}, err
	}
	defer func() { err = errors.Join(err, target.release()) }()
	contents, err := t.copyInto(ctx, target, t.step("copying", size, backup.read))
	if err != nil {
		return contents, err
	}
	return contents, target.finish(ctx)
}

// Migrate moves all that one plugin's store holds to another's, which must be empty. The first keeps its data, and
// is barred before the second is opened to brokers, so that at no moment could both serve.
func (t Tool) Migrate(ctx context.Context, from, to string) (_ verify.Contents, err error) {
	source, read, err := t.holdData(ctx, t.place(from), nil)
	if err != nil {
		return verify.Contents{}, err
	}
	defer func() { err = errors.Join(err, source.release()) }()
	// A store that cannot be barred afterwards, such as one copy of a group's, must be refused before anything is copied.
	if err := source.commit(ctx, true); err != nil {
		return verify.Contents{}, err
	}
	// Any flaws are reported when the copy is read back.
	contents, err := verify.Store(t.step("checking", unknownBytes, read), func(string) {})
	if err != nil {
		return contents, source.explain(err)
	}
	target, err := t.startLoading(ctx, t.place(to), contents.Broker)
	if err != nil {
		return contents, err
	}
	defer func() { err = errors.Join(err, target.release()) }()
	if contents, err = t.copyInto(ctx, target, t.step("copying", contents.Bytes, read)); err != nil {
		return contents, err
	}
	ctx = context.WithoutCancel(ctx)
	moved := fmt.Sprintf("%s to %s, on %s; start the broker with storage.plugin=%[2]s", barMoved, to, time.Now().UTC().Format(time.DateOnly))
	if err := source.bar(ctx, moved); err != nil {
		return contents, err
	}
	return contents, target.finish(ctx)
}

// Salvage makes a sound wal store in another data folder from what can be read of this one, which it does not change.
func (t Tool) Salvage(ctx context.Context, dataDir string) (_ verify.Contents, err error) {
	source, err := t.walStore("salvaged")
	if err == nil {
		err = t.checkKeys(ctx, source)
	}
	if err != nil {
		return verify.Contents{}, err
	}
	// Opening the new store would change the old one if they were the same.
	if p := (place{walPlugin, dataDir}); p.is(source) {
		return verify.Contents{}, fmt.Errorf("%v is the one to be salvaged; name another folder", p)
	}
	target, err := t.startLoading(ctx, place{walPlugin, dataDir}, t.Settings.Name)
	if err != nil {
		return verify.Contents{}, err
	}
	defer func() { err = errors.Join(err, target.release()) }()
	write := func(c sdk.Change) error { return target.add(ctx, c) }
	if err := verify.Salvage(t.step("copying", unknownBytes, t.inspect(ctx, source)), t.Settings.Name, write, t.Found); errors.Is(err, sdk.ErrFenced) {
		return verify.Contents{}, source.explain(err)
	} else if err != nil {
		return verify.Contents{}, err
	}
	if err := target.flush(ctx); err != nil {
		return verify.Contents{}, err
	}
	contents, err := verify.Store(t.step("reading back", unknownBytes, t.loaded(ctx, target)), func(flaw string) { t.Found("in the new store: " + flaw) })
	if err != nil {
		return contents, err
	}
	return contents, target.finish(ctx)
}

// Compact gives a wal store's free space back to the disk, and returns the bytes that its data took before and after.
func (t Tool) Compact(ctx context.Context) (before, after int64, err error) {
	p, err := t.walStore("compacted")
	if err != nil {
		return 0, 0, err
	}
	env := sdk.Environment{DataDir: p.dir(), Settings: sdk.Settings{}, Log: t.Log}
	if reserve, isSet := t.Settings.Plugins(config.Storage)[walPlugin]["reserve_bytes"]; isSet {
		env.Settings["reserve_bytes"] = reserve
	}
	t.Step("compacting", unknownBytes)
	if before, after, err = wal.Compact(ctx, env, t.Advance); errors.Is(err, sdk.ErrFull) {
		err = fmt.Errorf("there is no room for a copy of the data; consume messages first, or back up and restore to another disk: %w", err)
	}
	return before, after, p.explain(err)
}

func (t Tool) walStore(done string) (place, error) {
	p := t.place(t.Settings.StoragePlugin)
	if p.plugin != walPlugin {
		return p, fmt.Errorf("only a wal store can be %s, and storage.plugin is %s; use that store's own tools", done, p.plugin)
	}
	return p, p.expect()
}
