package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/internal/account"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
	"github.com/graftmq/graftmq/sdk/rpc"
)

const (
	defaultServer = "127.0.0.1:1414"
	// closeGrace is how long after Ctrl-C a command may wait for the broker's last answers.
	closeGrace = 5 * time.Second
)

type connectionFlags struct {
	server, user, passwordFile, tokenFile string
	retryFor, lostAfter                   time.Duration
	discover, localPoints                 bool
	require, prefer                       targetFlag
	tls                                   tlsFlags
	// read keeps what the flags came to, since a file that they name may be a pipe, which can be read only once.
	read *client.Options
}

func (f *connectionFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.server, "server", "", "the broker's `HOST:PORT`, or several with commas (default $GRAFTMQ_SERVER, or "+defaultServer+")")
	flags.StringVar(&f.user, "user", "", "log in as `NAME` (default $GRAFTMQ_USER), with the password in $GRAFTMQ_PASSWORD or --password-file")
	flags.StringVar(&f.passwordFile, "password-file", "", "a `FILE` whose one line is the password")
	flags.StringVar(&f.tokenFile, "token-file", "", "log in with the token in this `FILE`, which is read again to renew it (default the token in $GRAFTMQ_TOKEN)")
	flags.DurationVar(&f.retryFor, "retry-for", 30*time.Second, "how long to try to regain a lost connection; 0 gives up at once")
	flags.DurationVar(&f.lostAfter, "lost-after", 4*time.Second, "how long a broker may be silent before it counts as lost")
	flags.BoolVar(&f.discover, "discover", false, "also use the other members of the broker's clusters")
	flags.Var(&f.require, "require", "use only the member `TARGET`: a name such as QM1, or a label such as zone=east")
	flags.Var(&f.prefer, "prefer", "use the member `TARGET` if it answers, and otherwise any")
	flags.BoolVar(&f.localPoints, "local-points", false, "keep puts, gets and replies to the broker's own point of each partitioned queue")
	f.tls.declare(flags)
}

func (a *app) clientOptions() (options client.Options, err error) {
	if a.connection.read != nil {
		return *a.connection.read, nil
	}
	if options, err = a.loginOptions(); err != nil {
		return options, err
	}
	if options.TLS, err = a.tlsConfig(); err != nil {
		return options, err
	}
	// With a login the proof gives no rights, but it keeps channel rules from locking the local administrator out.
	options.Dial = account.Dial
	a.warnOfBarePassword(options)
	a.connection.read = &options
	return options, nil
}

func (a *app) loginOptions() (client.Options, error) {
	f := a.connection
	options := client.Options{
		User:        cmp.Or(f.user, a.getenv("GRAFTMQ_USER")),
		Password:    a.getenv("GRAFTMQ_PASSWORD"),
		Application: "graftmq",
		RetryFor:    cmp.Or(f.retryFor, -1),
		LostAfter:   f.lostAfter,
		Discover:    f.discover,
		LocalPoints: f.localPoints,
		Require:     f.require.Target,
		Prefer:      f.prefer.Target,
		Log:         slog.New(slog.NewTextHandler(a.Stderr, nil)),
	}
	for address := range strings.SplitSeq(cmp.Or(f.server, a.getenv("GRAFTMQ_SERVER"), defaultServer), ",") {
		address = strings.TrimSpace(address)
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
			return options, usagef("the server %q is not HOST:PORT, such as %s", address, defaultServer)
		}
		options.Addresses = append(options.Addresses, address)
	}
	switch {
	case f.lostAfter != 0 && f.lostAfter < 100*time.Millisecond:
		return options, usagef("--lost-after is %s, and must be at least 100ms", f.lostAfter)
	case f.tokenFile != "" && (f.user != "" || f.passwordFile != ""):
		return options, usagef("--token-file goes without --user and --password-file, since a token says whose it is")
	case f.tokenFile != "":
		var err error
		options.User = ""
		options.Password, err = readSecretFile("--token-file", f.tokenFile)
		// A pipe can be read only once.
		if info, _ := os.Stat(f.tokenFile); info != nil && info.Mode().IsRegular() {
			options.Token = func(context.Context) (string, error) { return readSecretFile("--token-file", f.tokenFile) }
		}
		return options, err
	case options.User == "" && f.passwordFile != "":
		return options, usagef("--password-file needs --user or GRAFTMQ_USER")
	case options.User == "":
		options.Password = strings.TrimSpace(a.getenv("GRAFTMQ_TOKEN"))
	case f.passwordFile != "":
		var err error
		options.Password, err = readSecretFile("--password-file", f.passwordFile)
		return options, err
	}
	return options, nil
}

func readSecretFile(flag, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	return readPassword(file, path)
}

// readPassword takes the one line of source that is not blank.
func readPassword(source io.Reader, name string) (string, error) {
	const limit = sdk.MaxCredentialBytes
	content, err := io.ReadAll(io.LimitReader(source, limit+1))
	if err != nil {
		return "", err
	}
	lines := strings.FieldsFunc(strings.TrimPrefix(string(content), byteOrderMark), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 || len(content) > limit || strings.ContainsRune(lines[0], 0) {
		return "", fmt.Errorf("%s must hold the password alone, as one line of UTF-8 of at most %d bytes", name, limit)
	}
	if lines[0] != strings.TrimSpace(lines[0]) {
		return "", fmt.Errorf("%s has a space at the start or end of the password, which may or may not be part of it; remove it", name)
	}
	return lines[0], nil
}

// connect opens a client on the broker that the flags name. The caller closes it.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	options, err := a.clientOptions()
	if err != nil {
		return nil, err
	}
	return client.Connect(ctx, options)
}

// withClient runs work and then closes its client, even after Ctrl-C, so that what work acknowledged is on disk
// and what it did not is given back unchanged.
func (a *app) withClient(ctx context.Context, work func(*client.Client) error) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	err = work(c)
	closing, cancel := outlast(ctx, closeGrace)
	defer cancel()
	if closeErr := c.Close(closing); closeErr != nil && (err == nil || isClosedPipe(err) || errors.Is(err, exitWarning)) {
		return fmt.Errorf("the broker did not confirm the last acknowledgements, so those messages may come again: %w", closeErr)
	}
	return err
}

// outlast returns a context that ends grace after ctx does, or after now if it already has.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}

// control returns a client for control calls to the first broker that serves. It is closed when the command ends.
func (a *app) control(ctx context.Context) (control.Client, error) {
	options, err := a.clientOptions()
	if err != nil {
		return control.Client{}, err
	}
	if f := a.connection; f.discover || f.require.given() || f.prefer.given() {
		c, err := client.Connect(ctx, options)
		if err != nil {
			return control.Client{}, err
		}
		options.Addresses = []string{c.Address()}
		_ = c.Close(ctx) // It holds nothing.
	}
	var failures []error
	for _, address := range options.Addresses {
		c, err := a.controlAt(address)
		if err != nil {
			return c, err
		}
		if _, err = control.Ping.All(ctx, c, struct{}{}); !sdk.ReasonOf(err).Retryable() {
			return c, err
		}
		failures = append(failures, fmt.Errorf("%s: %w", address, err))
	}
	return control.Client{}, fmt.Errorf("%w; check --server and the TLS flags, or start a broker with `graftmq serve`", errors.Join(failures...))
}

// controlAt returns a client for control calls to one broker. It connects at its first call.
func (a *app) controlAt(address string) (control.Client, error) {
	options, err := a.clientOptions()
	if err != nil {
		return control.Client{}, err
	}
	security := insecure.NewCredentials()
	if options.TLS != nil {
		security = credentials.NewTLS(options.TLS)
	}
	dialing := append(rpc.DialOptions(), grpc.WithTransportCredentials(security))
	if options.Dial != nil {
		dialing = append(dialing, grpc.WithContextDialer(options.Dial))
	}
	conn, err := grpc.NewClient("passthrough:///"+address, dialing...)
	if err != nil {
		return control.Client{}, err
	}
	a.opened = append(a.opened, conn)
	return control.Client{Conn: conn, User: options.User, Password: options.Password}, nil
}
