package sdk

import "context"

// A Transport lets clients of some wire protocol use the broker. It keeps nothing that must outlive a
// connection, since it may be restarted at any time, and it checks no rights: the broker does.
type Transport interface {
	// Listen binds the transport's sockets and returns their addresses as HOST:PORT. The broker requires
	// logins if any is not a loopback address. After an error the broker tries again for a few seconds, in
	// case an earlier process still has the port, and then does not start.
	Listen(ctx context.Context) (addresses []string, err error)

	// Serve accepts clients, opening a session on broker for each, until ctx ends. Then it has five seconds,
	// in which its sessions still work, to pass on the answers to what is in flight, close its sockets and
	// sessions, and return nil. If it returns sooner, the transport is restarted.
	Serve(ctx context.Context, broker Broker) error
}
