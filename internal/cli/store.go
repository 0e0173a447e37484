package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/internal/storetool"
	"github.com/graftmq/graftmq/internal/storetool/verify"
)

func (a *app) storeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "store",
		Short: "Verify, back up, restore, migrate, compact or salvage a broker's store, or manage its group and key",
		Long: `Work on the store that --data, --config and --set name, as they would for serve. The broker must be stopped,
except for a backup and for the group of a replicated store. Run these commands as the user that runs the broker.`,
	}
	command.AddCommand(a.storeVerifyCommand(), a.storeBackupCommand(), a.storeRestoreCommand(),
		a.storeMigrateCommand(), a.storeCompactCommand(), a.storeSalvageCommand(), a.storeGroupCommand(), a.storeKeyCommand())
	return command
}

// A storeRun is one run of a store command.
type storeRun struct {
	settings settingFlags
	storeReport
	app *app
}

// onStore gives command the flags that name a store.
func (a *app) onStore(command *cobra.Command, work func(ctx context.Context, run *storeRun, args []string) error) *cobra.Command {
	run := &storeRun{app: a, storeReport: storeReport{results: a.Stdout, progress: a.Stderr}}
	run.settings.declareForStopped(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		defer run.endStep()
		return work(command.Context(), run, args)
	}
	return command
}

func (r *storeRun) tool(ctx context.Context) (storetool.Tool, error) {
	settings, err := r.settings.load(ctx, r.app)
	if err != nil {
		return storetool.Tool{}, err
	}
	settings.LogLevel = max(settings.LogLevel, slog.LevelWarn)
	log := server.NewLogger(settings, r.app.Stderr)
	keys, err := encryption.LoadKeys(settings, log)
	return storetool.Tool{Settings: settings, Keys: keys, Builtins: server.Builtins(), Log: log, Watcher: r}, err
}

func (a *app) storeVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check a stopped broker's store, or a backup; exit 1 on damage",
		Long: `Read the whole store of a stopped broker, or the backup in FILE (- is stdin). Check every checksum, and that the
records agree with each other. Print each flaw, and exit with 1 if there is any. A wal store's files are only read.
An encrypted store or backup needs the setting storage.encryption.key_file.`,
		Example: "  graftmq store verify --data graftmq-data\n  graftmq store verify monday.backup",
		Args:    cobra.MaximumNArgs(1),
	}
	return a.onStore(command, func(ctx context.Context, run *storeRun, args []string) error {
		if len(args) == 1 {
			return run.verifyBackup(ctx, args[0])
		}
		tool, err := run.tool(ctx)
		if err != nil {
			return err
		}
		contents, err := tool.Verify(ctx)
		if err != nil {
			return err
		}
		if run.flaws > 0 {
			return fmt.Errorf("the store is damaged, with %s; restore a backup, or copy what can be read with graftmq store salvage", counted(run.flaws, "flaw"))
		}
		return run.conclude("the store is sound", contents)
	})
}

func (a *app) storeMigrateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate --to PLUGIN",
		Short: "Move a stopped broker's store to another storage plugin",
		Long: `Copy all of a stopped broker's store to another storage plugin, whose store must be empty, and read it back to check
it. The old store keeps its data, but no broker will start on it again. If the command is interrupted, run it again.`,
		Example: "  GRAFTMQ_STORAGE_POSTGRES_URL=postgres://graftmq@db/graftmq graftmq store migrate --data graftmq-data --to postgres",
		Args:    cobra.NoArgs,
	}
	from := command.Flags().String("from", "", "the `PLUGIN` that has the data (default: the setting storage.plugin)")
	to := command.Flags().String("to", "", "the `PLUGIN` to move it to")
	return a.onStore(command, func(ctx context.Context, run *storeRun, _ []string) error {
		tool, err := run.tool(ctx)
		if err != nil {
			return err
		}
		switch *from = cmp.Or(*from, tool.Settings.StoragePlugin); *to {
		case "":
			return usagef("--to must name a storage plugin, such as postgres")
		case *from:
			return usagef("--from and --to are both %s; name the plugin that has the data with --from, or move within one plugin by backup and restore", *to)
		}
		contents, err := tool.Migrate(ctx, *from, *to)
		if err != nil {
			return err
		}
		return run.conclude(fmt.Sprintf("migrated from %s to %s", *from, *to), contents, "start the broker with storage.plugin="+*to+", or without that setting")
	})
}

func (a *app) storeCompactCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "compact",
		Short: "Give a stopped broker's free space back to the disk",
		Long:  "Rewrite a stopped broker's wal store without its free space. It needs room for a copy of what the store holds, and may be interrupted.",
		Args:  cobra.NoArgs,
	}
	return a.onStore(command, func(ctx context.Context, run *storeRun, _ []string) error {
		tool, err := run.tool(ctx)
		if err != nil {
			return err
		}
		before, after, err := tool.Compact(ctx)
		if err != nil {
			return err
		}
		return run.say(fmt.Sprintf("compacted the store from %s to %s", humanize.IBytes(uint64(before)), humanize.IBytes(uint64(after))))
	})
}

func (a *app) storeSalvageCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "salvage NEWDIR",
		Short: "Copy what can be read of a damaged store to a new data folder",
		Long: `Make a sound store in the data folder NEWDIR from all that can be read of a damaged wal store, which is left exactly
as it is. Print what was lost, and exit with 3 if anything was wrong. Messages whose queue is no longer known go to
queues named SALVAGED.1, SALVAGED.2 and so on.`,
		Example: "  graftmq store salvage --data graftmq-data salvaged-data",
		Args:    cobra.ExactArgs(1),
	}
	return a.onStore(command, func(ctx context.Context, run *storeRun, args []string) error {
		if args[0] == "" {
			return usagef("NEWDIR is empty")
		}
		tool, err := run.tool(ctx)
		if err != nil {
			return err
		}
		dir, err := config.ExpandHome(args[0])
		if err != nil {
			return err
		}
		contents, err := tool.Salvage(ctx, dir)
		if err != nil {
			return err
		}
		return run.conclude("salvaged into "+args[0], contents, nameAdvice(tool, contents)...)
	})
}

// nameAdvice is for a store that a broker with these settings would refuse.
func nameAdvice(tool storetool.Tool, contents verify.Contents) []string {
	if contents.Broker == tool.Settings.Name || contents.Broker == "" {
		return nil
	}
	return []string{"start the broker with --name " + contents.Broker}
}
