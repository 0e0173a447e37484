package server

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"
)

// What a native connection may take before its first login. gRPC gathers a whole frame before anyone sees it, and
// frames are as large as messages, so the bytes are counted at the socket.
const (
	strangerBytes = 1 << 20
	strangerTime  = time.Minute
)

var errStrangerTalksTooMuch = errors.New("the client has sent too much without logging in")

// A strangerListener hangs up on clients that take more than that.
type strangerListener struct{ net.Listener }

func (l strangerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newStranger(conn), nil
}

type stranger struct {
	net.Conn
	timeout  *time.Timer
	loggedIn atomic.Bool
	received atomic.Int64
}

func newStranger(conn net.Conn) *stranger {
	return &stranger{Conn: conn, timeout: time.AfterFunc(strangerTime, func() { conn.Close() })}
}

func (s *stranger) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if !s.loggedIn.Load() && s.received.Add(int64(n)) > strangerBytes {
		return 0, errStrangerTalksTooMuch
	}
	return n, err
}

func (s *stranger) Close() error {
	s.timeout.Stop()
	return s.Conn.Close()
}

// A strangerAddress leads from a call back to its connection, of which gRPC passes on only the address.
type strangerAddress struct {
	net.Addr
	conn *stranger
}

func (s *stranger) RemoteAddr() net.Addr { return strangerAddress{s.Conn.RemoteAddr(), s} }

// noteLogin lifts the limits from the connection that a call came on.
func noteLogin(ctx context.Context) {
	if from, ok := peer.FromContext(ctx); ok {
		if address, ok := from.Addr.(strangerAddress); ok {
			address.conn.loggedIn.Store(true)
			address.conn.timeout.Stop()
		}
	}
}
