package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/console"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/network/topology"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/connlimit"
)

// listenConsole serves the web console and the monitoring routes.
func (s *Server) listenConsole(ctx context.Context) error {
	source, err := s.listenerTLS(consoleName, s.config.ConsoleTLS)
	if err != nil {
		return err
	}
	var security *tls.Config
	if source != nil {
		security = source.Server("h2", "http/1.1")
	}
	issuer, err := s.consoleIssuer()
	if err != nil {
		return err
	}
	listener, err := s.bind(ctx, consoleName, s.config.Console.Listen)
	if err != nil {
		return err
	}
	ctx, stopped := context.WithCancel(context.WithoutCancel(ctx))
	s.console = &http.Server{
		Handler: s.consoleRoutes(ctx, issuer), TLSConfig: security, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		ConnContext: withConsoleSocket,
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	go s.serve(consoleName, func(listener net.Listener) error {
		defer stopped()
		if security != nil {
			return s.console.ServeTLS(listener, "", "")
		}
		return s.console.Serve(listener)
	}, listener)
	return nil
}

func withConsoleSocket(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return connlimit.NewContext(ctx, conn.(*connlimit.Conn))
}

// consoleRoutes has /healthz answer from the moment the process listens, and /readyz only while clients can connect.
func (s *Server) consoleRoutes(ctx context.Context, issuer console.Issuer) http.Handler {
	hosts := console.Hosts(slices.Concat(s.config.ConsoleHosts, []string{s.config.Console.Listen}))
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", console.GuardProbe(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })))
	routes.Handle("GET /readyz", console.GuardProbe(http.HandlerFunc(s.serveReadiness)))
	routes.Handle("GET /metrics", hosts.GuardScrape(leasingHandler(http.HandlerFunc(s.serveMetrics)), s.checksLogins))
	s.pages = console.New(ctx, console.Options{
		Login:  s.consoleLogin,
		Issuer: issuer,
		Broker: func() *broker.Broker {
			if b := s.instance.Load(); b != nil {
				return b.broker
			}
			return nil
		},
		Traces: s.telemetry.Live,
		Calls: []console.Call{
			consoleCall("plugins", s.listPlugins),
			consoleCall("restart-plugin", s.restartPlugin),
			consoleCall("group", s.listGroup),
			consoleCall("doctor", s.examine),
			consoleCall("network", s.mapNetwork),
			consoleCall("replay", replayForConsole),
		},
	})
	routes.Handle("/", hosts.Guard(leasingHandler(s.pages)))
	return routes
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if _, err := s.serving(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *Server) consoleLogin(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (console.Caller, error) {
	who, err := s.loginOnSocket(ctx, options, ownAccount)
	if err != nil {
		return console.Caller{}, err
	}
	return console.Caller{Broker: who.broker, Admin: who.admin, Authority: who.auth, Principal: who.principal}, nil
}

// consoleLink invites only the broker's own account. Anyone else signs in as they did for this call.
func (s *Server) consoleLink(ctx context.Context, who caller, _ struct{}, reply func(string) error) error {
	if s.pages == nil {
		return sdk.Errorf(sdk.ReasonUnknownObject, "broker %s has no console; start it with console.enabled=true", s.config.Name)
	}
	host, port, _ := net.SplitHostPort(s.addresses[consoleName]) // It is a socket's address.
	if from, known := peer.FromContext(ctx); known && net.ParseIP(host).IsUnspecified() {
		host, _, _ = net.SplitHostPort(from.LocalAddr.String())
	}
	link := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/"}
	if s.config.ConsoleTLS.Cert != "" {
		link.Scheme = "https"
	}
	if who.principal == (rights.Principal{Unrestricted: true}) {
		link.Fragment = s.pages.Invite()
	}
	return reply(link.String())
}

// consoleCall gives the console a control call, with the same checks and audit records as the command line.
func consoleCall[Request, Reply any](name string, run func(context.Context, caller, Request, func(Reply) error) error) console.Call {
	return console.Handle(name, func(ctx context.Context, who console.Caller, request Request, reply func(Reply) error) error {
		return run(ctx, caller{&instance{broker: who.Broker, admin: who.Admin, auth: who.Authority}, who.Principal}, request, reply)
	})
}

// mapNetwork is for administrators, since other brokers answer it on this one's standing.
func (s *Server) mapNetwork(ctx context.Context, who caller, _ struct{}, reply func(topology.Map) error) error {
	if err := who.mustBeAdmin("see the network"); err != nil {
		return err
	}
	b, err := s.serving()
	if err != nil {
		return err
	}
	return reply(b.network.Topology.Map(ctx))
}

func replayForConsole(ctx context.Context, who caller, pick control.DeadLetters, reply func(console.Replay) error) error {
	return replayDeadLetters(ctx, who, pick, func(r transfer.Replay) error { return reply(console.ReplayOf(r)) })
}
