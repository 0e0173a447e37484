package plugins

import (
	"context"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

// A sessionTracker is the broker as one instance of a transport sees it. It remembers the open sessions, so
// that none outlives the instance.
type sessionTracker struct {
	mu sync.Mutex
	// broker is nil while the instance may open no sessions.
	broker sdk.Broker
	open   map[*trackedSession]struct{}
}

type trackedSession struct {
	sdk.Session
	tracker *sessionTracker
}

var errTransportStopping = sdk.Errorf(sdk.ReasonBrokerUnavailable, "the transport is stopping; connect again")

func (t *sessionTracker) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	t.mu.Lock()
	broker := t.broker
	t.mu.Unlock()
	if broker == nil {
		return nil, errTransportStopping
	}
	session, err := broker.Connect(ctx, options)
	if err != nil {
		return nil, err
	}
	tracked := &trackedSession{session, t}
	if !t.track(tracked) {
		tracked.lose()
		return nil, errTransportStopping
	}
	return tracked, nil
}

func (t *sessionTracker) track(s *trackedSession) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.broker == nil {
		return false
	}
	if t.open == nil {
		t.open = map[*trackedSession]struct{}{}
	}
	t.open[s] = struct{}{}
	return true
}

// loseAll ends what is still open as lost, which sends wills and returns unsettled messages.
func (t *sessionTracker) loseAll() {
	t.mu.Lock()
	open := t.open
	t.broker, t.open = nil, nil
	t.mu.Unlock()
	var closing sync.WaitGroup
	for session := range open {
		closing.Go(session.lose)
	}
	closing.Wait()
}

func (s *trackedSession) Close(ctx context.Context, options sdk.CloseOptions) error {
	s.tracker.mu.Lock()
	delete(s.tracker.open, s)
	s.tracker.mu.Unlock()
	return s.Session.Close(ctx, options)
}

func (s *trackedSession) lose() {
	ctx, cancel := context.WithTimeout(context.Background(), defaultPatience)
	defer cancel()
	_ = s.Session.Close(ctx, sdk.CloseOptions{Lost: true}) // There is no client left to tell.
}
