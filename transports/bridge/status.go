package bridge

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A route that stays down, or stops and starts behind a slow consumer, logs each cause once in a period, and only so many.
const logPeriod, causesPerPeriod = time.Minute, 5

// A status keeps what a route reports, and logs its changes. It is safe for concurrent use.
type status struct {
	// log is for warnings, which the broker also publishes as events.
	log, plainLog *slog.Logger

	mu    sync.Mutex
	route sdk.Route
	// warned has the failures that have been logged since periodBegan.
	warned      []string
	periodBegan time.Time
	// owesNews is set until the log has said that the route runs.
	owesNews bool
}

func newStatus(r *routeSettings, log *slog.Logger) *status {
	log = log.With("route", r.name)
	s := &status{log: log.With("event", "route"), plainLog: log, owesNews: true}
	s.route = sdk.Route{Name: r.name, Address: r.peer.endpoints[0].String(), State: sdk.RouteStarting, Since: time.Now()}
	s.route.From, s.route.To = r.ends()
	return s
}

func (s *status) report() sdk.Route {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.route
}

func (s *status) dialling(e endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.route.Address = e.String()
}

func (s *status) run() { s.passed(0, 0) }

// passed counts messages that the route has finished with, which shows that it runs.
func (s *status) passed(carried, looped int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.route.Carried += uint64(carried)
	s.route.Looped += uint64(looped)
	if s.route.State != sdk.RouteRunning {
		s.route.State, s.route.Since = sdk.RouteRunning, time.Now()
	}
	if s.owesNews {
		s.owesNews = false
		s.plainLog.Info("route is running", "from", s.route.From, "to", s.route.To, "address", s.route.Address)
	}
}

// reject counts a message that has been set aside.
func (s *status) reject(id []byte, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.route.Rejected++
	s.route.LastError = cause.Error()
	s.log.Warn("a message cannot be carried, and has been set aside", "message_id", string(id[:min(len(id), 100)]), "error", cause.Error())
}

// fail notes that the route is blocked or retrying.
func (s *status) fail(state sdk.RouteState, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.route.State == sdk.RouteRunning {
		s.route.Since = now
	}
	s.route.State, s.route.LastError = state, cause.Error()
	s.route.Failures++
	if now.Sub(s.periodBegan) >= logPeriod {
		s.warned, s.periodBegan = nil, now
	}
	if failure := string(state) + cause.Error(); len(s.warned) < causesPerPeriod && !slices.Contains(s.warned, failure) {
		s.warned, s.owesNews = append(s.warned, failure), true
		s.log.Warn("route is "+string(state), "address", s.route.Address, "error", cause.Error())
	}
}
