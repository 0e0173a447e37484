package spring_test

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

type direction int

const (
	toBroker direction = iota
	toClient
)

// A route is an address of the broker. It can lose the answer to a chosen message, which holds a client at the moment
// when a crash does most harm: the other side has acted, and this side does not know.
type route struct {
	listener net.Listener
	// down makes it hang up on new clients, as a load balancer does that has no instance.
	down atomic.Bool

	mu       sync.Mutex
	triggers [2][][]string
	carried  [2][]*bytes.Buffer
}

func newRoute(t *testing.T, broker string) *route {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	r := &route{listener: listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.connect(client, broker)
		}
	}()
	return r
}

func (r *route) url() string { return "amqp://" + r.listener.Addr().String() }

// loseAnswersTo drops all that comes back on a connection, once the markers have passed on it in their order.
func (r *route) loseAnswersTo(way direction, markers ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.triggers[way] = append(r.triggers[way], markers)
}

// heal forgets the markers.
func (r *route) heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.triggers = [2][][]string{}
}

// count is how often marker has passed in the given direction.
func (r *route) count(way direction, marker string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, stream := range r.carried[way] {
		n += bytes.Count(stream.Bytes(), []byte(marker))
	}
	return n
}

func (r *route) connect(client net.Conn, address string) {
	defer client.Close()
	if r.down.Load() {
		// Qpid JMS can miss a hang-up that comes before it has written anything.
		_, _ = client.Read(make([]byte, 1))
		return
	}
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var lost [2]atomic.Bool
	go r.carry(broker, client, toClient, &lost)
	r.carry(client, broker, toBroker, &lost)
}

func (r *route) carry(from, to net.Conn, way direction, lost *[2]atomic.Bool) {
	defer to.Close()
	stream := new(bytes.Buffer)
	r.mu.Lock()
	r.carried[way] = append(r.carried[way], stream)
	r.mu.Unlock()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if lost[way].Load() {
			continue
		}
		if r.record(way, stream, buffer[:n]) {
			lost[1-way].Store(true)
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// record adds data to a stream, and reports whether its answers are now to be lost.
func (r *route) record(way direction, stream *bytes.Buffer, data []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	stream.Write(data)
	return slices.ContainsFunc(r.triggers[way], func(markers []string) bool { return hasInOrder(stream.Bytes(), markers) })
}

func hasInOrder(stream []byte, markers []string) (found bool) {
	for _, marker := range markers {
		if _, stream, found = bytes.Cut(stream, []byte(marker)); !found {
			break
		}
	}
	return found
}
