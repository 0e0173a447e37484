package transporttest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
)

const (
	anyPort = "127.0.0.1:0"
	// patience is how long a plugin gets to do what it must, and grace how long to do what it must not.
	patience = 10 * time.Second
	grace    = 200 * time.Millisecond
)

// A trial is one check's use of the plugin.
type trial struct {
	ctx     context.Context
	samples []Sample
	// create gives the plugin the setting "listen", unless address is empty.
	create   func(address string) (sdk.Transport, error)
	cleanUps []func() error
}

func (t *trial) cleanUp() (first error) {
	for _, cleanUp := range slices.Backward(t.cleanUps) {
		err := cleanUp()
		if first == nil {
			first = err
		}
	}
	return first
}

// A server is a transport that is serving.
type server struct {
	address string
	broker  *broker
	ended   chan struct{}
	stop    func() error
}

// listen refuses any address but one on 127.0.0.1, so that the checks connect nowhere else.
func (t *trial) listen(transport sdk.Transport) (string, error) {
	addresses, err := transport.Listen(t.ctx)
	if err != nil {
		return "", fmt.Errorf("listening: %w", err)
	}
	if len(addresses) == 0 || !strings.HasPrefix(addresses[0], "127.0.0.1:") || addresses[0] == anyPort {
		return "", fmt.Errorf(`its Listen returned %q; the first must be the address in the setting "listen", with the port that was bound`, addresses)
	}
	return addresses[0], nil
}

func (t *trial) serve(transport sdk.Transport) (*server, error) {
	address, err := t.listen(transport)
	if err != nil {
		return nil, err
	}
	s := &server{address: address, broker: &broker{}}
	t.run(transport, s, s.broker)
	return s, nil
}

// run calls Serve, and gives s the means to end it.
func (t *trial) run(transport sdk.Transport, s *server, broker sdk.Broker) {
	ctx, cancel := context.WithCancel(t.ctx)
	s.ended = make(chan struct{})
	var outcome error
	go func() {
		defer close(s.ended)
		outcome = transport.Serve(ctx, broker)
		if ctx.Err() == nil {
			outcome = errors.Join(errors.New("it stopped serving by itself"), outcome)
		}
	}()
	s.stop = sync.OnceValue(func() error {
		cancel()
		select {
		case <-s.ended:
			return outcome
		case <-time.After(patience):
			return fmt.Errorf("it still served %v after it was told to stop", patience)
		}
	})
	t.cleanUps = append(t.cleanUps, s.stop)
}

func (t *trial) start() (*server, error) {
	transport, err := t.create(anyPort)
	if err != nil {
		return nil, err
	}
	return t.serve(transport)
}

// eachSample runs check on a new server for each sample that applies.
func (t *trial) eachSample(applies func(Sample) bool, check func(*server, Sample) error) error {
	if !slices.ContainsFunc(t.samples, applies) {
		return conformance.Skip("no sample of this was given")
	}
	for _, sample := range t.samples {
		if !applies(sample) {
			continue
		}
		s, err := t.start()
		if err == nil {
			err = check(s, sample)
		}
		if err != nil {
			return fmt.Errorf("with the sample %.60q: %w", sample.Send, err)
		}
	}
	return nil
}

func (t *trial) await(what string, holds func() bool) error {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) || t.ctx.Err() != nil {
			return fmt.Errorf("waited %v in vain for %s", patience, what)
		}
	}
	return nil
}

func (t *trial) awaitFreePort(address string) error {
	return t.await("it to close its listener", func() bool {
		listener, err := net.Listen("tcp", address)
		return err == nil && listener.Close() == nil
	})
}

// A client keeps all that it is sent.
type client struct {
	*net.TCPConn
	mu     sync.Mutex
	heard  []byte
	hungUp bool
}

// dial connects a client and has it write send, as far as the plugin lets it.
func (t *trial) dial(s *server, send string) (*client, error) {
	conn, err := new(net.Dialer).DialContext(t.ctx, "tcp", s.address)
	if err != nil {
		return nil, fmt.Errorf("it takes no clients: %w", err)
	}
	c := &client{TCPConn: conn.(*net.TCPConn)}
	t.cleanUps = append(t.cleanUps, func() error { conn.Close(); return nil })
	go c.collect()
	_ = conn.SetWriteDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, send)
	return c, nil
}

func (c *client) collect() {
	for buffer := make([]byte, 4096); ; {
		n, err := c.Read(buffer)
		c.mu.Lock()
		c.heard, c.hungUp = append(c.heard, buffer[:n]...), err != nil
		c.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (c *client) hasHeard(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Contains(string(c.heard), text)
}

func (c *client) disconnected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hungUp
}

// vanish resets the connection, which no protocol can take for a goodbye.
func (c *client) vanish() {
	_ = c.SetLinger(0)
	c.Close()
}
