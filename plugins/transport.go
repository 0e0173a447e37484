package plugins

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// A Transport is a transport plugin whose sockets are bound. It is restarted whenever it fails.
type Transport struct {
	supervisor *supervisor
	addresses  []string
	connector  bool

	once     sync.Once
	broker   sdk.Broker
	admitted chan struct{} // closed once broker is set

	// stops ends the Serve of each instance that listens, and waits for it.
	stops map[*instance]func()
}

func (h *Host) newTransport(name string) *Transport {
	t := &Transport{admitted: make(chan struct{}), stops: map[*instance]func(){}}
	t.supervisor = h.newSupervisor(identity{host.Transport, name}, t)
	return t
}

// Addresses returns where the transport listens, as HOST:PORT.
func (t *Transport) Addresses() []string { return slices.Clone(t.addresses) }

// IsConnector reports whether the transport is an [sdk.Connector]. That holds across its restarts.
func (t *Transport) IsConnector() bool { return t.connector }

// Serve lets clients in, and returns at once. Only the first call counts.
func (t *Transport) Serve(broker sdk.Broker) {
	t.once.Do(func() {
		t.broker = broker
		close(t.admitted)
	})
}

// Close stops the transport, and returns once its sockets and sessions are closed.
func (t *Transport) Close() error { return t.supervisor.stop() }

// prepare keeps a transport to its kind. A listener in a connector's place would lend the plugin's identity to its clients.
func (t *Transport) prepare(_ context.Context, next, _ *instance) error {
	if isConnector := next.connector != nil; t.addresses == nil {
		t.connector = isConnector
	} else if isConnector != t.connector {
		return errors.New("it has changed between listening and connecting out, which takes a restart of the broker")
	}
	return nil
}

func (t *Transport) activate(ctx context.Context, next *instance) error {
	addresses, err := t.listen(ctx, next)
	if err != nil {
		return err
	}
	serving, cancel := context.WithCancel(next.life)
	verified, finished := make(chan struct{}), make(chan struct{})
	t.stops[next] = func() { cancel(); <-finished }
	go func() {
		defer close(finished)
		t.serve(serving, next, verified)
	}()

	switch {
	case t.connector && len(addresses) > 0:
		return fmt.Errorf("it has routes and also listens on %v; a connector may have no clients, since they would act with its rights", addresses)
	case t.addresses == nil:
		t.addresses = append([]string{}, addresses...)
		pinPorts(t.supervisor.settings, addresses)
	case !sameHosts(t.addresses, addresses):
		// Whether clients must log in was decided from the first addresses.
		return fmt.Errorf("it now listens on %v instead of %v, which takes a restart of the broker", addresses, t.addresses)
	case !slices.Equal(t.addresses, addresses):
		t.supervisor.log.Warn("the transport has moved; give it a listen setting", "from", t.addresses, "to", addresses)
	}
	close(verified)
	return nil
}

// listen keeps trying for a while, since a process of a killed broker may still hold the port.
func (t *Transport) listen(ctx context.Context, in *instance) ([]string, error) {
	deadline := time.Now().Add(t.supervisor.host.patience / 2)
	for {
		addresses, err := in.transport.Listen(ctx)
		if err == nil {
			return addresses, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w; free the address, or change transports.%s.listen", err, t.supervisor.id.name)
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-in.life.Done():
			return nil, context.Cause(in.life)
		case <-ctx.Done():
			return nil, err
		}
	}
}

// serve calls the instance's Serve even if ctx ends first, since nothing else closes its sockets.
func (t *Transport) serve(ctx context.Context, in *instance, verified <-chan struct{}) {
	sessions := &sessionTracker{}
	if closedBefore(ctx, verified) && closedBefore(ctx, t.admitted) {
		sessions.broker = t.broker
	}
	defer sessions.loseAll()
	defer func() {
		if cause := recover(); cause != nil {
			in.end(fmt.Errorf("it panicked: %v", cause))
		}
	}()
	err := in.transport.Serve(ctx, sessions)
	if ctx.Err() == nil {
		if err == nil {
			err = errors.New("it stopped serving")
		}
		in.end(err)
	}
}

func closedBefore(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *Transport) retire(in *instance) error {
	if stop := t.stops[in]; stop != nil {
		delete(t.stops, in)
		stop()
	}
	return in.stop()
}
