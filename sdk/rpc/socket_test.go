package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/sdk"
)

// pipeTo returns a client's end of a socket that a greeter serves, and a channel that is closed when that has ended.
func pipeTo(t *testing.T, broker sdk.Broker) (net.Conn, <-chan struct{}) {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	served := make(chan struct{})
	go func() {
		defer close(served)
		_, _, _ = greeter{insecure.NewCredentials(), context.Background(), broker}.ServerHandshake(far)
	}()
	return near, served
}

func TestPingsKeepAnIdleSocketOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket, served := pipeTo(t, &puppeteer{sessions: make(chan *puppet, 1)})
		broker, err := Greet(socket)
		must(t, err)
		session, err := broker.Connect(t.Context(), sdk.ConnectOptions{})
		must(t, err)
		time.Sleep(10 * (pingAfter + pingTimeout))
		_, err = session.CreateQueue(t.Context(), "", "Q")
		must(t, err)
		broker.Close()
		<-served
	})
}

func TestTheBrokerHangsUpOnASocket(t *testing.T) {
	for name, test := range map[string]struct {
		says  []byte
		after time.Duration
	}{
		"that falls silent":          {nil, pingAfter + pingTimeout},
		"with a frame that is large": {binary.BigEndian.AppendUint32(nil, maxFrameBytes+1), 0},
		"with a malformed frame":     {[]byte{0, 0, 0, 3, 0x0a, 0x7f, 1}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				socket, served := pipeTo(t, &puppeteer{})
				_, err := Greet(socket)
				must(t, err)
				start := time.Now()
				_, err = socket.Write(test.says)
				must(t, err)
				_, err = io.Copy(io.Discard, socket)
				must(t, err)
				<-served
				same(t, time.Since(start), test.after)
			})
		})
	}
}

func TestAServerWithOnlyGRPCRefusesTheGreeting(t *testing.T) {
	_, conn := serve(t, &puppeteer{})
	socket, err := net.Dial("tcp", conn.Target())
	must(t, err)
	defer socket.Close()
	if _, err := Greet(socket); !errors.Is(err, errOnlyGRPC) {
		t.Errorf("got %v", err)
	}
}
