package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/storetool"
	"github.com/graftmq/graftmq/internal/storetool/verify"
)

func (a *app) storeBackupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a broker's store, as of one moment, while it runs",
		Long: `Write all that the running broker has stored, as of one commit, to a new FILE (- is stdout). That takes membership
of the group mqm. The backup holds every persistent message and the hashes of passwords, so keep it private.
If the broker has storage.encryption.key_file, the backup is encrypted with that key.

With --data or --config, copy the store of a stopped broker instead.`,
		Example: "  graftmq store backup monday.backup\n  graftmq store backup - | gzip > monday.backup.gz",
		Args:    cobra.ExactArgs(1),
	}
	return a.onStore(command, func(ctx context.Context, run *storeRun, args []string) (err error) {
		var conclude func() error
		backUp := func(to io.Writer) (err error) {
			conclude, err = run.backUp(ctx, to)
			return err
		}
		switch {
		case args[0] != "-":
			err = createWhole(args[0], backUp)
		case isTerminal(a.Stdout):
			err = usagef("a backup is not text; name a file, or redirect stdout")
		default:
			run.results = a.Stderr
			err = backUp(a.Stdout)
		}
		// Other commands take a closed pipe for a reader that has had enough.
		if isClosedPipe(err) {
			return errors.New("the backup is incomplete: its reader has closed the pipe")
		} else if err != nil {
			return err
		}
		return conclude()
	})
}

// backUp returns a function that reports the backup, for when that is safely in its file.
func (r *storeRun) backUp(ctx context.Context, to io.Writer) (conclude func() error, _ error) {
	if !r.settings.nameStopped() {
		return r.backUpRunning(ctx, to)
	}
	tool, err := r.tool(ctx)
	if err != nil {
		return nil, err
	}
	done := "backed up"
	if key := tool.Keys.Current; key != nil {
		done += " with key " + key.ID()
	}
	contents, err := tool.Backup(ctx, to)
	return func() error { return r.conclude(done, contents) }, err
}

func (r *storeRun) backUpRunning(ctx context.Context, to io.Writer) (conclude func() error, _ error) {
	broker, err := r.app.control(ctx)
	if err != nil {
		return nil, err
	}
	received, receiving := io.Pipe()
	defer received.Close()
	go func() {
		receiving.CloseWithError(control.StoreBackup.Each(ctx, broker, struct{}{}, func(piece []byte) error {
			_, err := receiving.Write(piece)
			return err
		}))
	}()
	// Checking on the way spares the broker that work, and proves that all has arrived.
	contents, keyID, err := storetool.Tool{Watcher: r}.ReceiveBackup(io.TeeReader(received, to))
	return func() error {
		if keyID == "" {
			return r.conclude("backed up", contents)
		}
		return r.say(fmt.Sprintf("backed up with key %s: broker %s, in %s", keyID, contents.Broker, humanize.IBytes(uint64(contents.Bytes))))
	}, err
}

// createWhole makes a private file appear whole and durable, or not at all.
func createWhole(path string, write func(io.Writer) error) error {
	if err := expectAbsent(path); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	if err = write(draft); err == nil {
		err = draft.Sync()
	}
	// Writing takes long enough for another backup to have taken the name.
	if err = errors.Join(err, draft.Close(), expectAbsent(path)); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if runtime.GOOS == "windows" {
		return nil // A folder cannot be synced there.
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func expectAbsent(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and is left as it is; name a new file", path)
	}
	return nil
}

func (a *app) storeRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: `Fill an empty store, of any storage plugin, from the backup in FILE (- is stdin), and read it back to check it.
A store that has data is never overwritten. If the command is interrupted, run it again.`,
		Example: "  graftmq store restore monday.backup --data restored-data",
		Args:    cobra.ExactArgs(1),
	}
	return a.onStore(command, func(ctx context.Context, run *storeRun, args []string) error {
		tool, err := run.tool(ctx)
		if err != nil {
			return err
		}
		contents, err := a.readBackup(ctx, args[0], func(from io.Reader, size int64) (verify.Contents, error) { return tool.Restore(ctx, from, size) })
		if err != nil {
			return err
		}
		return run.conclude("restored", contents, nameAdvice(tool, contents)...)
	})
}

func (r *storeRun) verifyBackup(ctx context.Context, path string) error {
	if r.settings.flags.Changed("data") || r.settings.flags.Changed("name") {
		return usagef("name either a backup or a store")
	}
	// The settings only name keys, so a fault in the variables matters only to an encrypted backup.
	tool, badSettings := r.tool(ctx)
	if badSettings != nil && r.settings.nameStopped() {
		return badSettings
	}
	contents, err := r.app.readBackup(ctx, path, storetool.Tool{Keys: tool.Keys, Watcher: r}.VerifyBackup)
	if errors.Is(err, encryption.ErrKey) {
		return cmp.Or(badSettings, err)
	} else if err != nil {
		return err
	}
	if r.flaws > 0 {
		return fmt.Errorf("the backup is of a store with %s; restore it, and run graftmq store salvage on that", counted(r.flaws, "flaw"))
	}
	return r.conclude("the backup is sound", contents)
}

// readBackup gives read the file at path, or stdin for "-". Ctrl-C ends it even while it waits for stdin.
func (a *app) readBackup(ctx context.Context, path string, read func(from io.Reader, size int64) (verify.Contents, error)) (verify.Contents, error) {
	from, size := a.Stdin, int64(-1)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return verify.Contents{}, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return verify.Contents{}, usagef("%s is a folder, where a backup is expected; name a data folder with --data", path)
		} else if err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		from = file
	}
	piped, piping := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { piping.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(piping, from)
		piping.CloseWithError(err)
	}()
	return read(piped, size)
}
