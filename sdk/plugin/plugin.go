// Package plugin turns a [sdk.Selector], [sdk.Store], [sdk.Transport] or [sdk.Authenticator] into an executable that
// a broker can start. A plugin's whole main function is one call:
//
//	func main() { plugin.ServeSelector(New) }
//
// Name the executable graftmq-KIND-NAME, where KIND is selector, storage, transport or auth, and put it in the
// broker's plugins.dir. The Serve functions never return: the process exits with the broker, however that ends,
// and ignores Ctrl-C so that the broker can stop it in good order.
//
// The function that they take is called once, and its error is shown to the operator. It should check its
// settings and take no locks or ports, since the process that it replaces may still be running.
package plugin

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/heap"
	"github.com/graftmq/graftmq/sdk/internal/handshake"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/spans"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// ServeSelector runs a selector plugin. A panic in Compile refuses the text, and one in Match fails that filter
// on that message.
func ServeSelector(newSelector func(sdk.Environment) (sdk.Selector, error)) {
	l := &lifecycle{kind: "selector"}
	l.serve(&selectorService{create: newSelector, progress: &l.progress})
}

// ServeStore runs a storage plugin.
func ServeStore(newStore func(sdk.Environment) (sdk.Store, error)) {
	l := &lifecycle{kind: "storage"}
	l.serve(&storeService{create: newStore})
}

// ServeTransport runs a transport plugin, which may be an [sdk.Connector].
func ServeTransport(newTransport func(sdk.Environment) (sdk.Transport, error)) {
	l := &lifecycle{kind: "transport"}
	l.serve(newTransportService(newTransport))
}

// A service is the part of a plugin that depends on its kind.
type service interface {
	register(*grpc.Server)
	start(sdk.Environment, *spans.Tracer) error
	stop() error
}

// A lifecycle serves plugin.proto.
type lifecycle struct {
	pb.UnimplementedPluginServer
	kind     string
	service  service
	stderr   io.Writer
	progress atomic.Uint64
	spans    chan sdktrace.ReadOnlySpan
	started  atomic.Bool
	stop     func() error
}

const byHand = `This is a GraftMQ %[1]s plugin. A broker starts it; it does nothing by itself.

To install it, name it graftmq-%[1]s-NAME, put it in a folder, and run
    graftmq serve --set plugins.dir=FOLDER
To check it, run
    graftmq plugin test %[2]s
`

func (l *lifecycle) serve(s service) {
	if os.Getenv(handshake.Config.MagicCookieKey) != handshake.Config.MagicCookieValue {
		fmt.Fprintf(os.Stderr, byHand, l.kind, os.Args[0])
		os.Exit(2)
	}
	// go-plugin is about to replace os.Stderr with a stream that would lose the last words before a crash.
	l.service, l.stderr, l.stop = s, os.Stderr, sync.OnceValue(s.stop)
	// With SIGPIPE caught, logging after the broker has gone does not cut the cleaning up short.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGPIPE)
	go l.exitWithBroker()

	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: handshake.Config,
		Plugins: handshake.Plugins(func(server *grpc.Server) {
			pb.RegisterPluginServer(server, l)
			s.register(server)
		}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			options = append(options, wire.ServerOptions()...)
			return grpc.NewServer(append(options, requireToken(os.Getenv(handshake.TokenVariable))...)...)
		},
		Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: l.stderr}),
	})
	os.Exit(1)
}

// exitWithBroker frees the plugin's locks and ports for the next broker, even if it is stuck.
func (l *lifecycle) exitWithBroker() {
	_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input just as well.
	removeSockets(os.Getenv(goplugin.EnvUnixSocketDir))
	time.AfterFunc(time.Second, func() { os.Exit(1) })
	if l.started.Load() {
		_ = l.stop() // Nobody is left to tell.
	}
	os.Exit(0)
}

// removeSockets clears away what a killed broker could not.
func removeSockets(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == fs.ModeSocket {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir)
}

func (l *lifecycle) Start(_ context.Context, request *pb.StartRequest) (*pb.StartResponse, error) {
	log := newLogger(l.stderr, request.Debug)
	slog.SetDefault(log)
	if request.MemoryBytes > 0 {
		heap.Limit(int(request.MemoryBytes))
	}
	err := l.service.start(sdk.Environment{
		BrokerName: request.BrokerName, DataDir: request.DataDir, Settings: request.Settings, Log: log,
		MemoryBytes: int(request.MemoryBytes),
	}, l.startTracing(request))
	l.started.Store(err == nil)
	response := &pb.StartResponse{Kind: l.kind, Refusal: problem(err)}
	if server, ok := l.service.(frameServer); ok && err == nil {
		response.FramesSocket = listenForFrames("frames", server.serveFrames)
	}
	if store, ok := l.service.(*storeService); ok && err == nil {
		response.GetSocket = listenForFrames("get", store.serveGets)
	}
	return response, nil
}

func (l *lifecycle) Ping(context.Context, *pb.PingRequest) (*pb.PingResponse, error) {
	return &pb.PingResponse{Progress: l.progress.Load()}, nil
}

func (l *lifecycle) Stop(context.Context, *pb.StopRequest) (*pb.StopResponse, error) {
	return &pb.StopResponse{Problem: problem(l.stop())}, nil
}

func newLogger(w io.Writer, debug bool) *slog.Logger {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindDuration {
			return slog.String(a.Key, a.Value.String()) // JSON would make it a bare number.
		}
		return a
	}}
	if debug {
		options.Level = slog.LevelDebug
	}
	return slog.New(slog.NewJSONHandler(w, options))
}

// problem is the text of err, which is empty only if err is nil.
func problem(err error) string {
	switch {
	case err == nil:
		return ""
	case err.Error() == "":
		return "no cause given"
	}
	return err.Error()
}
