package server

import (
	"context"
	"net/http"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/console"
	"github.com/graftmq/graftmq/internal/network/topology"
	"github.com/graftmq/graftmq/internal/telemetry"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
)

func (s *Server) startTelemetry(ctx context.Context) (err error) {
	s.telemetry, err = telemetry.New(ctx, telemetry.Options{
		BrokerName:       s.config.Name,
		Log:              s.log,
		RecordBodies:     s.config.TraceBodies,
		RecordProperties: s.config.TraceProperties,
		StatisticsEvery:  s.config.StatisticsEvery,
		Broker: func() *broker.Broker {
			if b := s.instance.Load(); b != nil {
				return b.broker
			}
			return nil
		},
		Plugins: func() []plugins.Status { return s.plugins.Status() },
		Members: func() []sdk.GroupMember {
			members, _ := s.groupMembers(ctx) // A plugin that is down has a metric of its own.
			return members
		},
		Links: func() []topology.Link {
			if b := s.instance.Load(); b != nil {
				return topology.Links(b.network.Node)
			}
			return nil
		},
	})
	if err == nil {
		s.log = s.telemetry.Log
	}
	return err
}

// watchTraces is for administrators, since a trace names other users' topics and subscriptions.
func (s *Server) watchTraces(ctx context.Context, who caller, what telemetry.Watch, reply func(telemetry.Trace) error) error {
	const action = "trace messages"
	if err := who.mustBeAdmin(action); err != nil {
		return err
	}
	return s.telemetry.Watch(ctx, what, func() error { return reply(telemetry.Trace{}) }, func(t telemetry.Trace) error {
		if err := who.mustBeAdmin(action); err != nil {
			return err // the user has been removed or demoted meanwhile
		}
		return reply(t)
	})
}

// serveMetrics takes the same login as a session, and DSP on the broker.
func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	user, password := console.LoginOf(r)
	who, err := s.login(r.Context(), sdk.ConnectOptions{User: user, Password: password, Protocol: consoleName, RemoteAddress: r.RemoteAddr})
	switch {
	case sdk.ReasonOf(err) == sdk.ReasonNotAuthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="GraftMQ"`)
		http.Error(w, err.Error(), http.StatusUnauthorized)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		if err := who.mayOnBroker(auth.RightDisplay); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		s.telemetry.Metrics.ServeHTTP(w, r)
	}
}
