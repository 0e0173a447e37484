// Package host starts one plugin executable and adapts it to the contracts of package sdk. It kills a
// plugin that hangs or answers nonsense, and restarts nothing. The broker and the conformance suites are
// built on it; plugin authors need only sdk/plugin.
package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/handshake"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A Kind is the contract that a plugin fulfils, as it is spelled in the name of its executable.
type Kind string

// The kinds of plugin.
const (
	Selector  Kind = "selector"
	Storage   Kind = "storage"
	Transport Kind = "transport"
	Auth      Kind = "auth"
)

// ErrRefused is wrapped by the error from a plugin that runs, but will not work in its environment.
var ErrRefused = errors.New("the plugin refused to start")

var (
	errKilled  = errors.New("the plugin was killed")
	errStopped = errors.New("the plugin was stopped")
)

// A Process is a running plugin. End it with Stop or Kill.
type Process struct {
	child   *child
	conn    *grpc.ClientConn
	plugin  pb.PluginClient
	limits  limits
	pending pendingCalls
	done    chan struct{}
	stop    func() error

	// These are empty unless the plugin can do without gRPC.
	framesSocket, getSocket string

	kind          Kind
	matcher       *Matcher
	store         sdk.Store
	transport     sdk.Transport
	authenticator sdk.Authenticator
}

// Start runs a plugin and gives it its environment, whose Log may be nil. ctx bounds only the call.
func Start(ctx context.Context, command Command, env sdk.Environment) (*Process, error) {
	return start(ctx, command, env, defaultLimits)
}

func start(ctx context.Context, command Command, env sdk.Environment, limits limits) (*Process, error) {
	if err := command.verify(); err != nil {
		return nil, err
	}
	socketDir, err := command.socketDir()
	if err != nil {
		return nil, err
	}
	if env.Log == nil {
		env.Log = slog.New(slog.DiscardHandler)
	}
	token := rand.Text()
	p := &Process{child: newChild(command, token, env.Log), limits: limits, done: make(chan struct{})}
	p.stop = sync.OnceValue(p.stopInOrder)
	client := goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig:  handshake.Config,
		Plugins:          handshake.Plugins(nil),
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		RunnerFunc:       p.child.runner,
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: socketDir},
		SkipHostEnv:      true,
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       newLineWriter(p.child.output.logStdout),
		SyncStderr:       newLineWriter(p.child.output.logStderr),
		GRPCDialOptions:  append(wire.DialOptions(), grpc.WithPerRPCCredentials(tokenCredentials(token))),
	})
	err = p.connect(ctx, client)
	go func() {
		<-p.child.exited
		client.Kill() // It has only connections and goroutines left to end.
		_ = os.RemoveAll(p.child.socketDir)
		close(p.done)
	}()
	if err == nil {
		err = p.initialize(ctx, env, command.Tracing)
	}
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func (p *Process) connect(ctx context.Context, client *goplugin.Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.limits.handshake,
		fmt.Errorf("%s did not complete the handshake of a plugin within %v", p.child.Name(), p.limits.handshake))
	defer cancel()
	defer context.AfterFunc(ctx, func() { p.child.abort(context.Cause(ctx)) })()
	protocol, err := client.Client()
	if err != nil {
		return p.child.whyNoHandshake(err)
	}
	p.conn = protocol.(*goplugin.GRPCClient).Conn
	p.plugin = pb.NewPluginClient(p.conn)
	return nil
}

func (p *Process) initialize(ctx context.Context, env sdk.Environment, tracing Tracing) error {
	go p.watch()
	ctx, cancel := context.WithTimeoutCause(ctx, p.limits.start, fmt.Errorf("the plugin did not start within %v", p.limits.start))
	defer cancel()
	response, err := p.plugin.Start(ctx, &pb.StartRequest{
		BrokerName: env.BrokerName, DataDir: env.DataDir, Settings: env.Settings, Debug: env.Log.Enabled(ctx, slog.LevelDebug),
		Traced: tracing.Spans != nil, PluginName: tracing.Name, MemoryBytes: int64(env.MemoryBytes),
	})
	if err != nil {
		return p.callError(ctx, err)
	}
	if response.Refusal != "" {
		return fmt.Errorf("%w: %s", ErrRefused, response.Refusal)
	}
	if tracing.Spans != nil {
		go tracing.collect(p)
	}
	p.framesSocket, p.getSocket = response.FramesSocket, response.GetSocket
	switch p.kind = Kind(response.Kind); p.kind {
	case Selector:
		p.pending.limit.Store(int64(p.limits.selector))
		p.matcher = newMatcher(newRemoteSelector(p))
	case Storage:
		p.pending.limit.Store(int64(p.limits.store))
		p.store = &remoteStore{process: p, client: pb.NewStoreClient(p.conn)}
	case Transport:
		p.transport, err = newRemoteTransport(ctx, p)
	case Auth:
		p.authenticator = remoteAuthenticator{p, pb.NewAuthenticatorClient(p.conn)}
	default:
		return fmt.Errorf("%w: its kind is %q, and not %s, %s, %s or %s", errNonsense, p.kind, Selector, Storage, Transport, Auth)
	}
	return err
}

// Kind is what the plugin says it is.
func (p *Process) Kind() Kind { return p.kind }

// PID is the id of the process.
func (p *Process) PID() int { return p.child.cmd.Process.Pid }

// Matcher is nil unless the plugin is a selector.
func (p *Process) Matcher() *Matcher { return p.matcher }

// Store is nil unless the plugin is a store. Closing it stops the process.
func (p *Process) Store() sdk.Store { return p.store }

// Transport is nil unless the plugin is a transport, and an [sdk.Connector] if the plugin is one. The end of its Serve
// stops the process.
func (p *Process) Transport() sdk.Transport { return p.transport }

// Authenticator is nil unless the plugin is of the kind [Auth].
func (p *Process) Authenticator() sdk.Authenticator { return p.authenticator }

// Done is closed once the process is gone, and with it its locks and ports.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says why the process ended, or is being ended. Until then it is nil.
func (p *Process) Err() error { return context.Cause(p.child.life) }

// Kill ends the process without warning, as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.child.abort(errKilled)
	<-p.done
}

// Abandon ends the plugin's standard input and does no more, as the death of a broker would.
func (p *Process) Abandon() { p.child.requestExit(errStopped) }

// Stop has the plugin finish its work and exit, and waits until it is gone. One that takes too long is killed.
func (p *Process) Stop() error { return p.stop() }

func (p *Process) stopInOrder() error {
	defer p.Kill()
	limit := p.limits.stop
	if p.kind == Storage {
		limit = p.limits.store
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), limit, fmt.Errorf("the plugin did not stop within %v", limit))
	defer cancel()
	response, err := p.plugin.Stop(ctx, &pb.StopRequest{})
	if err != nil && !unimplemented(err) {
		return p.callError(ctx, err)
	}
	p.Abandon()
	select {
	case <-p.done:
	case <-time.After(250 * time.Millisecond):
	}
	if problem := response.GetProblem(); problem != "" {
		return errors.New(problem)
	}
	return nil
}

type tokenCredentials string

func (t tokenCredentials) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{handshake.TokenMetadata: string(t)}, nil
}

func (tokenCredentials) RequireTransportSecurity() bool { return false }
