package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// Users is what `graftmq user` does, with one caller's rights.
type Users struct{ caller caller }

// Add adds or replaces a user.
func (u Users) Add(ctx context.Context, r control.NewUser) error {
	if err := u.caller.mustBeAdmin("add users"); err != nil {
		return err
	}
	defer u.caller.followUser(ctx, r.User.Name)()
	what := fmt.Sprintf("user add %q: groups %q, certificates %q, replace %t", r.User.Name, r.User.Groups, r.User.Certificates, r.Replace)
	return u.audited(ctx, what, func(ctx context.Context) error { return u.caller.auth.AddUser(ctx, r.User, r.Password, r.Replace) })
}

// SetPassword changes a user's password. A user that has one may change its own.
func (u Users) SetPassword(ctx context.Context, r control.Rotation) error {
	if self, _ := u.caller.auth.User(u.caller.principal.User); self.Name != r.User || !self.HasPassword {
		if err := u.caller.mustBeAdmin("set that password"); err != nil {
			return err
		}
	}
	defer u.caller.followUser(ctx, r.User)()
	what := fmt.Sprintf("user passwd %q", r.User)
	if r.KeepOld != 0 {
		what += fmt.Sprintf(": the old password stays valid for %v", r.KeepOld)
	}
	return u.audited(ctx, what, func(ctx context.Context) error { return u.caller.auth.SetPassword(ctx, r.User, r.Password, r.KeepOld) })
}

// Remove removes a user. Removing the last administrator takes force.
func (u Users) Remove(ctx context.Context, name string, force bool) error {
	if err := u.caller.mustBeAdmin("remove users"); err != nil {
		return err
	}
	defer u.caller.followUser(ctx, name)()
	return u.audited(ctx, fmt.Sprintf("user remove %q", name), func(ctx context.Context) error { return u.caller.auth.RemoveUser(ctx, name, force) })
}

// audited sees a change through even if its caller leaves.
func (u Users) audited(ctx context.Context, what string, change func(context.Context) error) error {
	return u.caller.auth.Audited(context.WithoutCancel(ctx), u.caller.principal, what, change)
}

// List returns every user.
func (u Users) List(context.Context) ([]auth.User, error) {
	if err := u.caller.mustBeAdmin("list users"); err != nil {
		return nil, err
	}
	return u.caller.auth.Users(), nil
}

func addUser(ctx context.Context, who caller, r control.NewUser, _ func(struct{}) error) error {
	return Users{who}.Add(ctx, r)
}

func setPassword(ctx context.Context, who caller, r control.NewPassword, _ func(struct{}) error) error {
	return Users{who}.SetPassword(ctx, control.Rotation{NewPassword: r})
}

func rotatePassword(ctx context.Context, who caller, r control.Rotation, _ func(struct{}) error) error {
	return Users{who}.SetPassword(ctx, r)
}

func removeUser(force bool) func(context.Context, caller, string, func(struct{}) error) error {
	return func(ctx context.Context, who caller, name string, _ func(struct{}) error) error {
		return Users{who}.Remove(ctx, name, force)
	}
}

func listUsers(ctx context.Context, who caller, _ struct{}, reply func(auth.User) error) error {
	users, err := Users{who}.List(ctx)
	return replyEach(reply, users, err)
}

func replyEach[T any](reply func(T) error, all []T, failure error) error {
	for _, one := range all {
		if err := reply(one); err != nil {
			return err
		}
	}
	return failure
}

// WithStoredUsers runs work on the users of a broker that is stopped. Whoever can write its data may do everything.
func WithStoredUsers(ctx context.Context, c *config.Config, log *slog.Logger, work func(Users) error) (err error) {
	if c.StoragePlugin == "memory" {
		return errors.New("the memory store keeps nothing while the broker is stopped; add users to the running broker")
	}
	s := &Server{config: c, log: log, audit: auth.OpenAudit(c.DataDir, log)}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := s.startPlugins(ctx, nil); err != nil {
		return err
	}
	if err := s.startStore(ctx); err != nil {
		return err
	}
	b := &instance{}
	isLocked := func(err error) bool { return errors.Is(err, sdk.ErrFenced) }
	_, err = patiently(ctx, isLocked, func() (_ struct{}, err error) {
		// Without a name, Open takes any broker's store, and leaves a new one for serve to name.
		b.broker, b.auth, err = auth.Open(ctx, broker.Options{
			Store: s.store, Engines: s.plugins, DuplicateWindow: c.DuplicateWindow, Log: log, Network: routing.New,
			Ready: make(chan struct{}), // Reports wait for serve.
		}, s.audit)
		return struct{}{}, err
	})
	switch {
	case isLocked(err) && s.store.shared:
		return fmt.Errorf("%w; leave out its settings, and name the running broker with --server", err)
	case isLocked(err):
		return fmt.Errorf("a broker is running on %s; leave out --data, and name that broker with --server", c.DataDir)
	case err != nil:
		return s.cannotOpenStore(err)
	}
	return errors.Join(work(Users{caller{b, rights.Principal{Unrestricted: true}}}), s.close(b))
}
