package sdk

import (
	"context"
	"time"
)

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

// A Connector is a [Transport] that has no clients, and only connects out to other systems. Its Listen returns no address.
//
// Its sessions give no login. The broker knows them as the user "plugin:NAME", which has the rights that an operator grants
// it, and which nothing else can log in as. Its Serve keeps trying, with a pause, while the broker or the other system refuses.
type Connector interface {
	Transport

	// Routes describes what the connector carries. It is called at any time, also before and during Serve, and must answer
	// from memory.
	Routes(ctx context.Context) ([]Route, error)
}

// A Route is one flow of messages through a [Connector]. Operators read it, so it holds no secret.
type Route struct {
	// Name is unique in the connector, and labels the route's metrics.
	Name string `json:"name"`
	// From and To say in a few words where messages are taken and where they go.
	From string `json:"from"`
	To   string `json:"to"`
	// Address is that of the other system, as last tried.
	Address string     `json:"address"`
	State   RouteState `json:"state"`
	// Since is when the route last began or ceased to run.
	Since time.Time `json:"since"`
	// LastError is why it last failed or was refused, and stays after it has recovered.
	LastError string `json:"last_error,omitempty"`

	// These count since the plugin started. Carried messages have reached the destination, Rejected ones have been set aside
	// because it will never take them, and Looped ones were dropped because they had been there already.
	Carried  uint64 `json:"carried"`
	Rejected uint64 `json:"rejected"`
	Looped   uint64 `json:"looped"`
	// Failures counts the attempts to connect or to pass a message on that have failed.
	Failures uint64 `json:"failures"`
}

// A RouteState is what a [Route] is doing.
type RouteState string

const (
	// RouteStarting has not finished its first attempt to connect.
	RouteStarting RouteState = "starting"
	// RouteRunning is connected at both ends.
	RouteRunning RouteState = "running"
	// RouteBlocked is connected, and its destination does not take the next message.
	RouteBlocked RouteState = "blocked"
	// RouteRetrying has failed, and will connect again.
	RouteRetrying RouteState = "retrying"
)
