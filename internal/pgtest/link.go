package pgtest

import (
	"context"
	"math"
	"net"
	"path/filepath"
	"sync"
)

// A Link is a network between one client and a database, which a test can break. While it is cut, it holds what is
// sent, as TCP does: neither end is told, and everything arrives late when it heals.
type Link struct {
	database *Database
	listener net.Listener

	mu      sync.Mutex
	changed sync.Cond
	// Connections are numbered from 0. Those below cutBelow carry nothing in a direction that is cut.
	connections, cutBelow int
	cut                   [2]bool
}

// The directions of a link.
const (
	toServer = iota
	toClient
)

// NewLink starts a link, which ends with the test.
func (d *Database) NewLink() *Link {
	d.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(d.t, err)
	l := &Link{database: d, listener: listener}
	l.changed.L = &l.mu
	life, end := context.WithCancel(context.Background())
	var carriers sync.WaitGroup
	carriers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.mu.Lock()
			number := l.connections
			l.connections++
			l.mu.Unlock()
			carriers.Go(func() { l.connect(life, client, number) })
		}
	})
	d.t.Cleanup(func() {
		listener.Close()
		end()
		l.Heal()
		carriers.Wait()
	})
	return l
}

// URL connects through the link as the database's owner.
func (l *Link) URL() string { return l.database.url(l.listener.Addr().String(), "sslmode=disable") }

// Cut stops everything, on new connections too.
func (l *Link) Cut() { l.set(true, true, true) }

// CutExisting stops the connections that there are, as a firewall does that has forgotten them.
func (l *Link) CutExisting() { l.set(true, true, false) }

// CutReplies stops only what the server sends on the connections that there are.
func (l *Link) CutReplies() { l.set(false, true, false) }

// Heal lets everything through again.
func (l *Link) Heal() { l.set(false, false, false) }

func (l *Link) set(requests, replies, newToo bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut, l.cutBelow = [2]bool{toServer: requests, toClient: replies}, l.connections
	if newToo {
		l.cutBelow = math.MaxInt
	}
	l.changed.Broadcast()
}

func (l *Link) await(number, direction int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.cut[direction] && number < l.cutBelow {
		l.changed.Wait()
	}
}

func (l *Link) connect(life context.Context, client net.Conn, number int) {
	defer client.Close()
	l.await(number, toServer)
	server, err := net.Dial("unix", filepath.Join(l.database.Server.dir, ".s.PGSQL.5432"))
	if err != nil {
		return
	}
	defer context.AfterFunc(life, func() { client.Close() })()
	var replies sync.WaitGroup
	replies.Go(func() { l.carry(server, client, number, toClient) })
	l.carry(client, server, number, toServer)
	replies.Wait()
}

// carry passes on the end of a connection like its bytes: only once the link lets it.
func (l *Link) carry(from, to net.Conn, number, direction int) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := from.Read(buffer)
		l.await(number, direction)
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
