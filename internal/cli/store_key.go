package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/encryption"
)

func (a *app) storeKeyCommand() *cobra.Command {
	command := &cobra.Command{Use: "key", Short: "Make a key for encrypting a store"}
	command.AddCommand(&cobra.Command{
		Use:   "new FILE",
		Short: "Write a new random key to a file that only you can read",
		Long: `Write a new random key to a new FILE (- is stdout). A broker with the setting storage.encryption.key_file=FILE
encrypts its store, its spill files and its backups. Nothing can read them without the key, so keep a copy of it.`,
		Example: "  graftmq store key new store.key\n  graftmq serve --set storage.encryption.key_file=store.key",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return a.newStoreKey(args[0]) },
	})
	return command
}

func (a *app) newStoreKey(path string) error {
	key := encryption.NewKey()
	write := func(to io.Writer) error {
		_, err := io.WriteString(to, key.Text())
		return err
	}
	switch path {
	case "":
		return usagef("FILE is empty")
	case "-":
		return write(a.Stdout)
	}
	path, err := config.ExpandHome(path)
	if err == nil {
		err = createWhole(path, write)
	}
	if err == nil {
		_, err = fmt.Fprintf(a.Stdout, "made key %s in %s; keep a copy, since nothing that it encrypts can be read without it\n", key.ID(), path)
	}
	return err
}
