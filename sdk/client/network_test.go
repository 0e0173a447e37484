package client_test

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A network relays connections to a broker, and fails on demand.
type network struct {
	address string

	mu     sync.Mutex
	target string
	wires  []*wire
}

// A wire is one relayed connection. Either direction can be made to lose all that it carries.
type wire struct {
	client, broker            net.Conn
	losesRequests, losesReply atomic.Bool
	lost                      atomic.Int64
}

func newNetwork(t *testing.T, target string) *network {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n := &network{address: listener.Addr().String(), target: target}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.relay(conn)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		n.cut()
	})
	return n
}

func (n *network) relay(client net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.target == "" {
		client.Close()
		return
	}
	broker, err := net.Dial("tcp", n.target)
	if err != nil {
		client.Close()
		return
	}
	w := &wire{client: client, broker: broker}
	n.wires = append(n.wires, w)
	go w.carry(client, broker, &w.losesRequests)
	go w.carry(broker, client, &w.losesReply)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (w *wire) carry(from, to net.Conn, loses *atomic.Bool) {
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		if loses.Load() {
			w.lost.Add(int64(len(data)))
			return len(data), nil
		}
		return to.Write(data)
	}), from)
	if !loses.Load() {
		to.Close()
	}
}

// leadTo sends new connections to target, or refuses them if it is empty.
func (n *network) leadTo(target string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.target = target
}

func (n *network) newest() *wire {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.wires[len(n.wires)-1]
}

func (n *network) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, w := range n.wires {
		w.client.Close()
		w.broker.Close()
	}
	n.wires = nil
}

// down cuts the connections and refuses new ones.
func (n *network) down() {
	n.leadTo("")
	n.cut()
}
