package ldap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	goldap "github.com/go-ldap/ldap/v3"
)

// A pool has the links to the directory. It stays with one server until that fails, and then takes the next.
type pool struct {
	config *settings
	log    *slog.Logger
	// idle has every link that no login is using, whether or not it is connected.
	idle      chan *link
	preferred atomic.Int64
}

func newPool(s *settings, log *slog.Logger) *pool {
	p := &pool{config: s, log: log, idle: make(chan *link, s.connections)}
	for range s.connections {
		p.idle <- &link{config: s}
	}
	return p
}

// Close waits for the logins that are running. Later ones wait until their contexts end.
func (p *pool) Close() error {
	for range cap(p.idle) {
		(<-p.idle).disconnect()
	}
	return nil
}

// use runs work on one server after another, until it succeeds.
func (p *pool) use(ctx context.Context, work func(*link) error) error {
	var l *link
	select {
	case l = <-p.idle:
		defer func() { p.idle <- l }()
	case <-ctx.Done():
		return fmt.Errorf("all %d connections to the directory are busy", cap(p.idle))
	}
	var failures []error
	servers, first := p.config.servers, int(p.preferred.Load())
	for i := range servers {
		if ctx.Err() != nil {
			return errors.Join(append(failures, ctx.Err())...)
		}
		at := (first + i) % len(servers)
		err := l.try(servers[at], work)
		if err == nil {
			if i > 0 {
				p.log.Warn("changed to another directory server", "server", servers[at].address, "after", errors.Join(failures...))
			}
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", servers[at].address, err))
		// This is noted at once, since the login may have no time left for the next server.
		p.preferred.CompareAndSwap(int64(at), int64((at+1)%len(servers)))
	}
	return errors.Join(failures...)
}

// A link is two connections to one server, which are made when they are needed. A bind changes who a connection is, so users'
// binds have one to themselves, and the other stays the search account's.
type link struct {
	config           *settings
	server           server
	searcher, binder *connection
}

// try repeats work on new connections if old ones fail at once, as they do after a server has dropped them for being idle.
func (l *link) try(s server, work func(*link) error) error {
	if l.server != s {
		l.disconnect()
		l.server = s
	}
	for {
		wasConnected, began := l.searcher != nil, time.Now()
		err := work(l)
		if err == nil {
			return nil
		}
		l.disconnect()
		if time.Since(began) >= l.config.timeout {
			return fmt.Errorf("no answer within %v: %w", l.config.timeout, err)
		} else if !wasConnected {
			return err
		}
	}
}

func (l *link) disconnect() {
	l.searcher.close()
	l.binder.close()
	l.searcher, l.binder = nil, nil
}

// search returns the entries that match all the filters, and with an error those that came before it.
func (l *link) search(base string, scope, limit int, filters string, attributes ...string) (_ []*goldap.Entry, err error) {
	if l.searcher == nil {
		if l.searcher, err = l.connect(); err != nil {
			return nil, err
		}
		if l.config.bindDN != "" {
			if err := l.searcher.bind(l.config.bindDN, l.config.bindPassword); err != nil {
				return nil, fmt.Errorf("binding as the search account %q: %v", l.config.bindDN, err) //nolint:errorlint // Its code must not pass for the search's.
			}
		}
	}
	result := new(goldap.SearchResult)
	err = l.searcher.ask(func() error {
		found, err := l.searcher.Search(goldap.NewSearchRequest(base, scope, goldap.NeverDerefAliases, limit, 0, false, "(&"+filters+")", attributes, nil))
		if found != nil {
			result = found
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("searching %q: %w", base, err)
	}
	return result.Entries, err
}

// read returns the entry of that DN, if there is one and it matches the filters.
func (l *link) read(dn, filters string, attributes ...string) ([]*goldap.Entry, error) {
	entries, err := l.search(dn, goldap.ScopeBaseObject, 1, filters, attributes...)
	if goldap.IsErrorAnyOf(errors.Unwrap(err), goldap.LDAPResultNoSuchObject, goldap.LDAPResultInvalidDNSyntax) {
		return nil, nil
	}
	return entries, err
}

func (l *link) bindAs(dn, password string) (err error) {
	if l.binder == nil {
		if l.binder, err = l.connect(); err != nil {
			return errors.New(err.Error()) // A refusal of StartTLS must not pass for one of the password.
		}
	}
	return l.binder.bind(dn, password)
}

type connection struct {
	*goldap.Conn
	socket  net.Conn
	timeout time.Duration
}

func (l *link) connect() (*connection, error) {
	socket, err := net.DialTimeout("tcp", l.server.address, l.config.timeout)
	if err != nil {
		return nil, err
	}
	security := l.config.tls.Current()
	security.ServerName = l.server.host
	c := &connection{socket: socket, timeout: l.config.timeout}
	if l.server.secure {
		secured := tls.Client(socket, security)
		if err := c.ask(secured.Handshake); err != nil {
			socket.Close()
			return nil, err
		}
		socket = secured
	}
	c.Conn = goldap.NewConn(socket, l.server.secure)
	c.Start()
	if l.config.startTLS && !l.server.secure {
		if err := c.ask(func() error { return c.StartTLS(security) }); err != nil {
			c.close()
			return nil, fmt.Errorf("StartTLS: %w", err)
		}
	}
	return c, nil
}

// ask bounds a request by the socket's deadline, which unlike the library's own limit covers writes and handshakes.
func (c *connection) ask(request func() error) error {
	if err := c.socket.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	defer func() { _ = c.socket.SetDeadline(time.Time{}) }() // A socket that is gone fails the next request.
	return request()
}

func (c *connection) bind(dn, password string) error {
	return c.ask(func() error { return c.Bind(dn, password) })
}

func (c *connection) close() {
	if c != nil {
		c.socket.Close()
		c.Close()
	}
}
