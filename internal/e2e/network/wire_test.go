package network_test

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/graftmq/graftmq/internal/network"
)

// A wire passes TCP connections on to an address, and can be cut.
type wire struct {
	listener net.Listener
	to       string

	mu    sync.Mutex
	isCut bool
	// silent has the connections that pass nothing on, and stay open.
	silent sync.Map
	open   map[net.Conn]bool
}

func newWire(t testing.TB, to string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w := &wire{listener: listener, to: to, open: map[net.Conn]bool{}}
	var carrying sync.WaitGroup
	carrying.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			carrying.Go(func() { w.carry(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		w.cut()
		carrying.Wait()
	})
	return w
}

func (w *wire) connName() string { return network.ConnNameOf(w.listener.Addr().String()) }

func (w *wire) carry(near net.Conn) {
	defer near.Close()
	w.mu.Lock()
	isCut := w.isCut
	w.open[near] = true
	w.mu.Unlock()
	if isCut {
		return
	}
	far, err := net.Dial("tcp", w.to)
	if err != nil {
		return
	}
	// Either direction ending ends both, and what is in between is lost.
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		if _, silent := w.silent.Load(near); silent {
			return len(p), nil
		}
		return near.Write(p)
	}), far)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// silence loses all that the far end sends on the wire's present connections, as if its host had frozen.
func (w *wire) silence() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for conn := range w.open {
		w.silent.Store(conn, true)
	}
}

// cut breaks the wire's connections, and those made before mend.
func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isCut = true
	for conn := range w.open {
		conn.Close()
	}
	clear(w.open)
}

func (w *wire) mend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isCut = false
}
