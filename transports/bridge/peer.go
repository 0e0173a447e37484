package bridge

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk/tlsfiles"
	"github.com/graftmq/graftmq/transports/amqp/mapping"
)

// closeTimeout is how long a peer has for each of the two steps of closing a connection.
const closeTimeout = time.Second

// A peer is another broker. It does not change once the settings have been read.
type peer struct {
	name      string
	product   product
	endpoints []endpoint
	routes    []*routeSettings

	user, password, passwordFile string
	tls                          *tlsfiles.Source
	serverName                   string
	virtualHost, exchange        string
	idleTimeout                  time.Duration
}

// An endpoint is where one instance of a peer listens.
type endpoint struct {
	host, port string
	secure     bool
}

// readEndpoint never quotes the text, which may have a password in it.
func readEndpoint(text string) (endpoint, error) {
	if strings.Contains(text, "@") {
		return endpoint{}, errors.New("url has a login in it; give that as user and password, which stay out of logs")
	}
	malformed := errors.New("url must be amqp://HOST[:PORT] or amqps://HOST[:PORT], or a list of such")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return endpoint{}, malformed
	}
	e := endpoint{host: u.Hostname(), port: cmp.Or(u.Port(), "5672"), secure: u.Scheme == "amqps"}
	if e.secure {
		e.port = cmp.Or(u.Port(), "5671")
	}
	if _, err := strconv.ParseUint(e.port, 10, 16); err != nil {
		return endpoint{}, malformed
	}
	return e, nil
}

func (e endpoint) String() string {
	if e.secure {
		return "amqps://" + net.JoinHostPort(e.host, e.port)
	}
	return "amqp://" + net.JoinHostPort(e.host, e.port)
}

func (e endpoint) isLoopback() bool {
	ip, _ := netip.ParseAddr(e.host) // What is no IP address is not loopback.
	return ip.IsLoopback() || e.host == "localhost"
}

// login reads the password's file for each connection, so that a new password needs no restart.
func (p *peer) login() (amqp.SASLType, error) {
	switch {
	case p.passwordFile != "":
		content, err := os.ReadFile(p.passwordFile)
		if err != nil {
			// The path stays out, in case it is the password itself under the wrong key.
			return nil, fmt.Errorf("password_file cannot be read: %w", cmp.Or(errors.Unwrap(err), err))
		}
		return amqp.SASLTypePlain(p.user, strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")), nil
	case p.user != "":
		return amqp.SASLTypePlain(p.user, p.password), nil
	case len(p.tls.Current().Certificates) > 0:
		return amqp.SASLTypeExternal(""), nil
	}
	return amqp.SASLTypeAnonymous(), nil
}

// A connection has one session, which is all that IBM MQ allows.
type connection struct {
	*amqp.Session
	conn   *amqp.Conn
	socket *mapping.Socket
}

// connect reads ahead by at most prefetchBytes of messages, and one more message.
func (p *peer) connect(ctx context.Context, e endpoint, container string, prefetchBytes int) (*connection, error) {
	login, err := p.login()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.idleTimeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if e.secure {
		config := p.tls.Current()
		config.ServerName = cmp.Or(p.serverName, e.host)
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	socket, err := dial(ctx, "tcp", net.JoinHostPort(e.host, e.port))
	if err != nil {
		return nil, err
	}
	options := &amqp.ConnOptions{ContainerID: container, HostName: e.host, IdleTimeout: p.idleTimeout, SASLType: login}
	if p.virtualHost != "" {
		options.HostName = "vhost:" + p.virtualHost
	}
	c := &connection{socket: mapping.NewSocket(socket, prefetchBytes)}
	if c.conn, err = amqp.NewConn(ctx, c.socket, options); err != nil {
		c.socket.Close()
		return nil, err
	}
	if c.Session, err = c.conn.NewSession(ctx, nil); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// close ends the session and not its links, since closing a link deletes its durable subscription. The peer's answer
// shows that it has read the last outcomes.
func (c *connection) close() {
	cutOff := time.AfterFunc(2*closeTimeout, func() { c.socket.Close() })
	defer cutOff.Stop()
	if c.Session != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = c.Close(ctx) // The connection goes either way.
	}
	c.conn.Close()
}

// watch returns a context that also ends with the connection.
func (c *connection) watch(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-c.conn.Done():
			cancel(fromPeer("the connection was lost", cmp.Or(c.conn.Err(), errors.New("the peer closed it"))))
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// A peerError words the library's errors for an operator.
type peerError struct {
	context string
	cause   error
}

func fromPeer(context string, cause error) error { return peerError{context, cause} }

func (e peerError) Error() string {
	if told, ok := errors.AsType[*amqp.Error](e.cause); ok {
		return strings.TrimSuffix(fmt.Sprintf("%s: %s: %.500s", e.context, told.Condition, told.Description), ": ")
	}
	if errors.Is(e.cause, context.DeadlineExceeded) {
		return e.context + ": the peer did not answer within its idle_timeout"
	}
	return fmt.Sprintf("%s: %.500v", e.context, e.cause)
}

func (e peerError) Unwrap() error { return e.cause }

// replyAddress says where a request that crosses the bridge is to be answered. If a route leads back to its reply-to,
// that is the route's other end. Otherwise it has the same name on the other side.
func (p *peer) replyAddress(replyTo destination, outbound bool) destination {
	for _, back := range p.routes {
		remote := back.remote
		if isPattern(back.local) && !back.outbound {
			remote = back.remoteTopics
		}
		switch {
		case outbound && !back.outbound && covers(back.local, replyTo):
			return translate(replyTo, back.local, remote)
		case !outbound && back.outbound && covers(remote, replyTo):
			return translate(replyTo, remote, back.local)
		}
	}
	return replyTo
}
