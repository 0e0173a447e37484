package stomp

import (
	"bufio"
	"io"
	"net"
	"sync"
	"time"
)

const (
	corkBytes = 64 << 10
	// linger is how long a client has to read the last frame and hang up.
	linger = 2 * time.Second
)

// corks are shared, so that an idle connection has no buffer for writing.
var corks = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, corkBytes) }}

// A socket is the connection beneath a plain or WebSocket stream. While it is corked it gathers writes.
type socket struct {
	net.Conn

	mu     sync.Mutex // A WebSocket answers pings from the goroutine that reads.
	corked *bufio.Writer
}

func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = corks.Get().(*bufio.Writer)
	s.corked.Reset(s.Conn)
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.corked.Flush()
	s.corked.Reset(nil)
	corks.Put(s.corked)
	s.corked = nil
	return err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corked != nil {
		return s.corked.Write(p)
	}
	return s.Conn.Write(p)
}

// Close first reads on for a moment: closing with input unread resets the connection, which can cost the client the
// ERROR frame.
func (s *socket) Close() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil && s.SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, s.Conn) // Whatever ends it, the wait is over.
	}
	return s.Conn.Close()
}
