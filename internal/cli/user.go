package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/server"
)

// users are those of a running broker or of a stopped one.
type users interface {
	Add(context.Context, control.NewUser) error
	SetPassword(context.Context, control.Rotation) error
	Remove(ctx context.Context, name string, force bool) error
	List(context.Context) ([]auth.User, error)
}

type runningUsers struct{ broker control.Client }

func (u runningUsers) Add(ctx context.Context, user control.NewUser) error {
	_, err := control.UserAdd.All(ctx, u.broker, user)
	return err
}

func (u runningUsers) SetPassword(ctx context.Context, r control.Rotation) (err error) {
	if r.KeepOld == 0 {
		_, err = control.UserPassword.All(ctx, u.broker, r.NewPassword)
	} else {
		_, err = control.UserRotate.All(ctx, u.broker, r)
	}
	return err
}

func (u runningUsers) Remove(ctx context.Context, name string, force bool) error {
	call := control.UserRemove
	if force {
		call = control.UserForceRemove
	}
	_, err := call.All(ctx, u.broker, name)
	return err
}

func (u runningUsers) List(ctx context.Context) ([]auth.User, error) {
	return control.UserList.All(ctx, u.broker, struct{}{})
}

func (a *app) userCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "user",
		Short: "Add, change, remove and list those who can log in",
		Long: `Add, change, remove and list the users of the running broker. That takes the broker's own account, or
membership of the group mqm. From the first user on, every other client must log in.

With --data or --config, work on the store of a stopped broker instead.`,
	}
	command.AddCommand(a.userAddCommand(), a.userPasswdCommand(), a.userRemoveCommand(), a.userListCommand())
	return command
}

// onUsers makes command run work on the users that its flags name. Unless it may create a data folder, that must exist.
func (a *app) onUsers(command *cobra.Command, mayCreate bool, work func(ctx context.Context, u users, args []string) error) *cobra.Command {
	var f settingFlags
	f.declareForStopped(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		if !f.nameStopped() {
			broker, err := a.control(ctx)
			if err != nil {
				return err
			}
			return work(ctx, runningUsers{broker}, args)
		}
		settings, err := f.load(ctx, a)
		if err != nil {
			return err
		}
		if _, err := os.Stat(settings.DataDir); err != nil && !mayCreate && settings.StoragePlugin != "postgres" {
			return fmt.Errorf("--data: %w", err)
		}
		settings.LogLevel = max(settings.LogLevel, slog.LevelWarn)
		return server.WithStoredUsers(ctx, settings, server.NewLogger(settings, a.Stderr), func(u server.Users) error { return work(ctx, u, args) })
	}
	return command
}

func (a *app) userAddCommand() *cobra.Command {
	var added control.NewUser
	var noPassword bool
	command := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a user, with the password from stdin",
		Example: `  graftmq user add admin --group mqm --data graftmq-data
  graftmq user add app --group shop < app.password
  graftmq user add sensor --cert-name sensor-17 --no-password`,
		Args: cobra.ExactArgs(1),
	}
	command.Flags().StringArrayVar(&added.User.Groups, "group", nil, "a `GROUP` that the user is in; mqm may do everything")
	command.Flags().StringArrayVar(&added.User.Certificates, "cert-name", nil, "the common `NAME` (CN) of a client certificate that logs in as the user")
	command.Flags().BoolVar(&noPassword, "no-password", false, "read no password: the user logs in by certificate alone")
	command.Flags().BoolVar(&added.Replace, "replace", false, "replace the password, groups and certificates of a user that exists")
	return a.onUsers(command, true, func(ctx context.Context, u users, args []string) (err error) {
		added.User.Name = args[0]
		if i := slices.IndexFunc(added.User.Groups, func(group string) bool { return strings.Contains(group, ",") }); i >= 0 {
			return usagef("--group %s: give --group once for each group", added.User.Groups[i])
		}
		if !noPassword {
			if added.Password, err = a.newPassword(ctx); err != nil {
				return err
			}
		}
		if err := checkUTF8(added.User.Name, added.Password); err != nil {
			return err
		}
		if err := u.Add(ctx, added); err != nil {
			return err
		}
		_, err = fmt.Fprintf(a.Stdout, "added user %s\n", args[0])
		return err
	})
}

func (a *app) userPasswdCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "passwd NAME",
		Short: "Change a user's password to the one from stdin, and nothing else",
		Long: "Change a user's password, and end its sessions. Its groups and certificates stay. A user may change its own.\n" +
			"With --keep-old, the password that it had stays valid for a while, and its sessions go on until then.",
		Example: "  graftmq user passwd app --keep-old 24h < new.password",
		Args:    cobra.ExactArgs(1),
	}
	keepOld := command.Flags().Duration("keep-old", 0, "how long the old password stays valid beside the new one")
	return a.onUsers(command, false, func(ctx context.Context, u users, args []string) error {
		if *keepOld < 0 {
			return usagef("--keep-old is %v, and must not be negative", *keepOld)
		}
		password, err := a.newPassword(ctx)
		if err := cmp.Or(err, checkUTF8(args[0], password)); err != nil {
			return err
		}
		if err := u.SetPassword(ctx, control.Rotation{NewPassword: control.NewPassword{User: args[0], Password: password}, KeepOld: *keepOld}); err != nil {
			return err
		}
		_, err = fmt.Fprintf(a.Stdout, "changed the password of user %s\n", args[0])
		return err
	})
}

// checkUTF8 refuses what JSON would change on its way to the broker.
func checkUTF8(user, password string) error {
	if !utf8.ValidString(user) || !utf8.ValidString(password) {
		return errors.New("the user's name and password must be UTF-8")
	}
	return nil
}

// newPassword reads stdin, or asks twice on a terminal, which does not show it.
func (a *app) newPassword(ctx context.Context) (string, error) {
	stdin, isFile := a.Stdin.(*os.File)
	if !isFile || !term.IsTerminal(int(stdin.Fd())) {
		return readPassword(a.Stdin, "stdin")
	}
	terminal := int(stdin.Fd())
	// Ctrl-C does not end the read, so the terminal is put right here.
	if state, err := term.GetState(terminal); err == nil {
		defer func() { _ = term.Restore(terminal, state) }()
	}
	var typed [2][]byte
	for i, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(a.Stderr, prompt)
		read := make(chan error, 1)
		go func() {
			var err error
			typed[i], err = term.ReadPassword(terminal)
			read <- err
		}()
		var err error
		select {
		case err = <-read:
		case <-ctx.Done():
			err = ctx.Err()
		}
		fmt.Fprintln(a.Stderr)
		if err != nil {
			return "", err
		}
	}
	if !slices.Equal(typed[0], typed[1]) {
		return "", errors.New("the two passwords differ")
	}
	return string(typed[0]), nil
}

func (a *app) userRemoveCommand() *cobra.Command {
	command := &cobra.Command{Use: "remove NAME", Short: "Remove a user with its authority records, and end its sessions", Args: cobra.ExactArgs(1)}
	force := command.Flags().Bool("force", false, "remove it even if it is the last member of mqm")
	return a.onUsers(command, false, func(ctx context.Context, u users, args []string) error {
		if err := u.Remove(ctx, args[0], *force); err != nil {
			return err
		}
		_, err := fmt.Fprintf(a.Stdout, "removed user %s\n", args[0])
		return err
	})
}

func (a *app) userListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the users", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print one object a line, with name, groups, certificates and password")
	return a.onUsers(command, false, func(ctx context.Context, u users, _ []string) error {
		all, err := u.List(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONLines(a, all)
		}
		table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "USER\tGROUPS\tPASSWORD\tCERTIFICATES")
		for _, user := range all {
			password := map[bool]string{true: "yes", false: "no"}[user.HasPassword]
			if !user.OldPasswordUntil.IsZero() {
				password += ", and the old one until " + user.OldPasswordUntil.Format(time.RFC3339)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", user.Name, cmp.Or(strings.Join(user.Groups, ","), "-"),
				password, cmp.Or(strings.Join(user.Certificates, ","), "-"))
		}
		return table.Flush()
	})
}

func printJSONLines[T any](a *app, all []T) error {
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetEscapeHTML(false)
	for _, one := range all {
		if err := encoder.Encode(one); err != nil {
			return err
		}
	}
	return nil
}
