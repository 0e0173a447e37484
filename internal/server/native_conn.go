package server

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/graftmq/graftmq/internal/account"
)

// What a native connection may take before its first login, where one is required. gRPC gathers a whole frame before
// anyone sees it, and frames are as large as messages, so the bytes are counted at the socket.
const (
	bytesBeforeLogin = 1 << 20
	timeBeforeLogin  = time.Minute
)

var errTooMuchBeforeLogin = errors.New("the client has sent too much without logging in")

// A guardedListener takes the proof of a client that is the broker's own account, and hangs up on clients that go
// past those limits.
type guardedListener struct {
	net.Listener
	isOpen func() bool
}

func (l guardedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	guarded := newNativeConn(conn)
	if l.isOpen() {
		guarded.liftLimits()
	}
	return guarded, nil
}

type nativeConn struct {
	net.Conn
	timeout    *time.Timer
	unlimited  atomic.Bool
	ownAccount atomic.Bool
	// open ends when the connection is closed.
	open   context.Context
	closed context.CancelFunc

	// The rest belongs to the reader. unread is what was read in looking for a proof.
	begun    bool
	unread   []byte
	received int
}

func newNativeConn(conn net.Conn) *nativeConn {
	c := &nativeConn{Conn: conn, timeout: time.AfterFunc(timeBeforeLogin, func() { conn.Close() })}
	c.open, c.closed = context.WithCancel(context.Background())
	return c
}

func (c *nativeConn) Read(p []byte) (int, error) {
	if !c.begun {
		proved, unread, err := account.Verify(c.Conn)
		if err != nil {
			return 0, err
		}
		c.begun, c.unread = true, unread
		c.ownAccount.Store(proved)
	}
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	n, err := c.Conn.Read(p)
	if !c.unlimited.Load() {
		if c.received += n; c.received > bytesBeforeLogin {
			return 0, errTooMuchBeforeLogin
		}
	}
	return n, err
}

func (c *nativeConn) Close() error {
	c.closed()
	c.timeout.Stop()
	return c.Conn.Close()
}

func (c *nativeConn) liftLimits() {
	c.unlimited.Store(true)
	c.timeout.Stop()
}

// A nativeAddress leads from a call back to its connection, of which gRPC passes on only the address.
type nativeAddress struct {
	net.Addr
	conn *nativeConn
}

func (c *nativeConn) RemoteAddr() net.Addr { return nativeAddress{c.Conn.RemoteAddr(), c} }

// connOf returns the native connection that a call came on, or nil.
func connOf(ctx context.Context) *nativeConn {
	if from, ok := peer.FromContext(ctx); ok {
		if address, ok := from.Addr.(nativeAddress); ok {
			return address.conn
		}
	}
	return nil
}

// noteLogin lifts the limits from the connection that a call came on.
func noteLogin(ctx context.Context) {
	if conn := connOf(ctx); conn != nil {
		conn.liftLimits()
	}
}

// isOwnAccount reports whether a call came from a process of the broker's own account.
func isOwnAccount(ctx context.Context) bool {
	conn := connOf(ctx)
	return conn != nil && conn.ownAccount.Load()
}
