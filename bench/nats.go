package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"

	"github.com/nats-io/nats.go"
)

const natsPackage = "github.com/nats-io/nats-server/v2"

var natsReady = regexp.MustCompile(`(?s)Listening for client connections on \S+:(\d+).*Server is ready`)

// startNATS runs the nats-server that go.mod names. Its limits are raised so that it never drops a slow subscriber.
func startNATS(ctx context.Context, programs *programs, dir, settings string) (*process, error) {
	executable, err := programs.build(ctx, ".", natsPackage)
	if err != nil {
		return nil, err
	}
	settings = "host: 127.0.0.1\nport: -1\nmax_pending: 1GB\nwrite_deadline: \"60s\"\n" + settings
	if err := os.WriteFile(filepath.Join(dir, "nats.conf"), []byte(settings), 0o600); err != nil {
		return nil, err
	}
	return startProcess(ctx, natsReady, command(dir, executable, "--config", "nats.conf"))
}

func connectNATS(address string) (*nats.Conn, error) {
	return nats.Connect("nats://"+address, nats.NoReconnect())
}

// outcome is the end of a subscriber whose client calls it back.
type outcome chan error

func newOutcome() outcome { return make(outcome, 1) }

func (o outcome) set(err error) {
	select {
	case o <- err:
	default:
	}
}

func (o outcome) wait(ctx context.Context) error {
	select {
	case err := <-o:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// coreNATS is NATS with no persistence. Its publisher gets no answers.
type coreNATS struct{}

func (coreNATS) String() string { return "core NATS" }

func (coreNATS) start(ctx context.Context, programs *programs, _ workload, dir string) (*process, error) {
	return startNATS(ctx, programs, dir, "")
}

func (n coreNATS) connect(ctx context.Context, _ *programs, broker *process, w workload) (trial, error) {
	return connectClients(ctx, n, broker.address, w)
}

func (coreNATS) subscribe(ctx context.Context, address string, _ workload, _ int, check *checker) (task, error) {
	conn, err := connectNATS(address)
	if err != nil {
		return task{}, err
	}
	ended := newOutcome()
	subscription, err := conn.Subscribe(topic, func(m *nats.Msg) {
		if last, err := check.take(m.Data); last || err != nil {
			ended.set(err)
		}
	})
	if err == nil {
		err = subscription.SetPendingLimits(-1, -1)
	}
	if err == nil {
		err = conn.FlushWithContext(ctx)
	}
	if err != nil {
		conn.Close()
		return task{}, err
	}
	return task{run: ended.wait, close: conn.Close}, nil
}

func (coreNATS) publisher(_ context.Context, address string, _ workload, feed *feed) (task, error) {
	conn, err := connectNATS(address)
	if err != nil {
		return task{}, err
	}
	bodies := feed.bodies(0)
	return task{close: conn.Close, run: func(ctx context.Context) error {
		for body := range bodies {
			if err := conn.Publish(topic, body); err != nil {
				return err
			}
		}
		return conn.FlushWithContext(ctx)
	}}, nil
}
