// Package websocket lets a protocol that runs over a stream of bytes take plain and WebSocket clients on one port.
package websocket

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/graftmq/graftmq/transports/internal/origin"
)

const maxRequestBytes = 32 << 10

// An Upgrader recognises WebSocket clients by their "GET", so the protocol's own greeting must not start with G.
type Upgrader struct {
	// Policy has settings, which the transport declares with Upgrader.Declare.
	origin.Policy
	// Subprotocols are those to agree to, the best first. A client need not ask for any.
	Subprotocols []string
	// Text allows text messages beside binary ones, and sends as text whatever is UTF-8.
	Text bool
}

// Accept waits for a client's first byte and returns the stream that carries its protocol. Each Write to a WebSocket is
// one message, and deadlines are those of conn. The caller closes the stream. After an error it only closes conn: a
// request that is refused has had its answer.
func (u *Upgrader) Accept(conn net.Conn) (net.Conn, error) {
	var first [1]byte
	if _, err := io.ReadFull(conn, first[:]); err != nil {
		return nil, err
	}
	conn = &rewound{Conn: conn, first: first[:]}
	if first[0] != 'G' {
		return conn, nil
	}
	socket, err := u.upgrade(conn)
	if err != nil {
		return nil, fmt.Errorf("WebSocket handshake: %w", err)
	}
	// The protocol has its own limits, and reads a message piece by piece.
	socket.SetReadLimit(-1)
	return &stream{Conn: conn, socket: socket, text: u.Text}, nil
}

func (u *Upgrader) upgrade(conn net.Conn) (*websocket.Conn, error) {
	w := &response{conn: conn, header: http.Header{}, reader: bufio.NewReader(io.LimitReader(conn, maxRequestBytes))}
	defer w.refuse()
	r, err := http.ReadRequest(w.reader)
	if err != nil {
		http.Error(w, "this is not an HTTP request of at most 32 KiB", http.StatusBadRequest)
		return nil, err
	}
	r = r.WithContext(context.WithValue(context.Background(), http.LocalAddrContextKey, conn.LocalAddr()))
	if err := u.Check(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return nil, err
	}
	return websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: u.Subprotocols, InsecureSkipVerify: true}) // Check has verified the origin.
}

// A response answers the one request of a connection that no HTTP server owns.
type response struct {
	conn   net.Conn
	reader *bufio.Reader
	header http.Header
	status int
	body   strings.Builder
}

func (w *response) Header() http.Header         { return w.header }
func (w *response) WriteHeader(status int)      { w.status = status }
func (w *response) Write(p []byte) (int, error) { return w.body.Write(p) }

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return w.conn, bufio.NewReadWriter(w.reader, bufio.NewWriter(w.conn)), w.send()
}

func (w *response) refuse() {
	if w.status != http.StatusSwitchingProtocols {
		_ = w.send() // The connection ends either way.
	}
}

func (w *response) send() error {
	var whole bytes.Buffer
	answer := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: w.status, Header: w.header,
		ContentLength: int64(w.body.Len()), Body: io.NopCloser(strings.NewReader(w.body.String())),
	}
	err := answer.Write(&whole)
	_, unsent := whole.WriteTo(w.conn)
	return errors.Join(err, unsent)
}

// A rewound connection gives its first byte again.
type rewound struct {
	net.Conn
	first []byte
}

// CloseWrite passes on that of a TCP or TLS connection.
func (c *rewound) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}
