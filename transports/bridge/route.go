package bridge

import (
	"context"
	"fmt"
	"time"

	"github.com/graftmq/graftmq/internal/retry"
	"github.com/graftmq/graftmq/sdk"
)

const (
	protocol = "bridge"

	firstPause, longestPause = 50 * time.Millisecond, 10 * time.Second
	// grace is how long a route that has been told to stop waits for the outcomes of what is on its way.
	grace = 2 * time.Second
)

// A route carries messages one way, and connects again whenever it fails. Only its own goroutine changes it.
type route struct {
	*routeSettings
	brokerName    string
	prefetchBytes int
	status        *status

	// pause is taken after each failure, and starts again with each message that gets through.
	pause *retry.Backoff
	// endpoint counts the peer's endpoints that have been given up on.
	endpoint int
	// singly counts the messages that are still to go out one at a time, after the peer has refused one.
	singly int
}

func (r *route) run(ctx context.Context, broker sdk.Broker) {
	r.pause = retry.Jittered(firstPause, longestPause)
	for ctx.Err() == nil {
		err := r.attempt(ctx, broker)
		if ctx.Err() != nil {
			return
		}
		if was := r.status.report(); was.State == sdk.RouteRunning && time.Since(was.Since) > longestPause {
			r.pause.Reset()
		}
		r.status.fail(sdk.RouteRetrying, err)
		r.pause.Wait(ctx)
	}
}

// attempt returns when the route has failed or is told to stop.
func (r *route) attempt(ctx context.Context, broker sdk.Broker) error {
	session, err := broker.Connect(ctx, sdk.ConnectOptions{Protocol: protocol, Application: protocol + " " + r.name})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := lingering(ctx)
		defer cancel()
		_ = session.Close(ctx, sdk.CloseOptions{}) // What it has not settled goes back either way.
	}()
	if r.outbound {
		return r.carryOut(ctx, session)
	}
	return r.carryIn(ctx, session)
}

// connect tries each of the peer's endpoints, starting with the last that worked, and calls attach on the connection. The
// name is the one by which paths know the peer.
func (r *route) connect(ctx context.Context, attach func(context.Context, *connection) error) (c *connection, name string, err error) {
	for range r.peer.endpoints {
		e := r.peer.endpoints[r.endpoint%len(r.peer.endpoints)]
		r.status.dialling(e)
		if c, err = r.peer.connect(ctx, e, "graftmq."+r.brokerName+"."+r.name, r.prefetchBytes); err == nil {
			break
		}
		err = fromPeer("cannot connect to "+e.String(), err)
		r.endpoint++
	}
	if err != nil {
		return nil, "", err
	}
	// Only another GraftMQ has a name that all its neighbours agree on, whichever of its instances they reach.
	if name = r.brokerName + ">" + r.peer.name; r.peer.product == graftMQ {
		name = c.socket.Container()
	}
	if name == r.brokerName {
		err = fmt.Errorf("the peer is called %s too; brokers that a bridge joins need different names, by which it knows a loop", name)
	} else {
		attaching, cancel := context.WithTimeout(ctx, r.peer.idleTimeout)
		defer cancel()
		err = attach(attaching, c)
	}
	if err != nil {
		c.close()
		return nil, "", err
	}
	r.status.run()
	return c, name, nil
}

// lingering returns a context that ends some time after ctx, for finishing what has been begun.
func lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() { stop(); cancel() }
}

// after calls f after a delay, unless it is cancelled first. Once cancel has returned, f is not running.
func after(delay time.Duration, f func()) (cancel func()) {
	finished := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		defer close(finished)
		f()
	})
	return func() {
		if timer.Stop() {
			close(finished)
		}
		<-finished
	}
}
