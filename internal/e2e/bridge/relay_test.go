package bridge_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A relay stands between a bridge and its peer, and can delay or lose what goes one way.
type relay struct {
	address      string
	toPeer, back lane

	mu      sync.Mutex
	sockets []net.Conn
}

// A lane is one direction of a relay.
type lane struct {
	// gate delays what is read for as long as it is held.
	gate   sync.Mutex
	losing atomic.Bool
	// lost counts bytes.
	lost atomic.Int64
}

func startRelay(t testing.TB, peer string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{address: listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); r.mend() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", peer)
			if err != nil {
				near.Close()
				continue
			}
			r.mu.Lock()
			r.sockets = append(r.sockets, near, far)
			r.mu.Unlock()
			go r.toPeer.copy(far, near)
			go r.back.copy(near, far)
		}
	}()
	return r
}

func (l *lane) copy(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		l.gate.Lock()
		losing := l.losing.Load()
		l.gate.Unlock()
		if losing {
			l.lost.Add(int64(n))
		} else if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
		if err != nil {
			return
		}
	}
}

// mend cuts the connections, which have gaps, and loses nothing of later ones.
func (r *relay) mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, socket := range r.sockets {
		socket.Close()
	}
	r.sockets = nil
	for _, l := range []*lane{&r.toPeer, &r.back} {
		l.losing.Store(false)
		l.lost.Store(0)
	}
}
