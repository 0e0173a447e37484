package sdk

import (
	"context"
	"math"
	"time"
)

// A Broker opens sessions.
type Broker interface {
	// Connect logs a client in. ctx bounds only the call. A refused login is ReasonNotAuthorized. A client
	// id that is another user's is ReasonIdentityMismatch, and one that is connected ReasonInUse.
	Connect(ctx context.Context, options ConnectOptions) (Session, error)
}

// Forever, as a KeepFor, keeps a session until a client discards it.
const Forever = time.Duration(math.MaxInt64)

// ConnectOptions say who a client is and what the broker should remember of it.
type ConnectOptions struct {
	// User and Password are empty for a client that gives no login. A token goes in Password, and needs no User.
	User     string
	Password string
	// Application is the client program's name for itself.
	Application string

	// Protocol, RemoteAddress and Certificate are what the transport saw. The native listener fills them in
	// itself, whatever its clients claim.
	Protocol      string
	RemoteAddress string
	// Certificate is the client's TLS certificate in DER form, only if the transport has verified it.
	Certificate []byte

	// ClientID, if set, is held by one session of this Protocol at a time.
	ClientID string
	// Takeover ends a session that holds ClientID with ReasonTakenOver, instead of being refused.
	Takeover bool
	// Resume continues with the state and subscriptions kept for ClientID. Otherwise they are discarded.
	Resume bool
	// KeepFor is how long after the connection ends the broker keeps, on disk, the session's state and its
	// WithSession subscriptions. It needs a ClientID.
	KeepFor time.Duration
	// Will is sent for the client if the session is lost.
	Will *Will

	// LocalPoints keeps the session's puts and gets, and the replies to its messages, to this broker's own point of
	// each partitioned queue.
	LocalPoints bool
	// Discover asks for [SessionInfo.Members].
	Discover bool
	// Heartbeat, unless zero, has a broker at the other end of a connection send something that often.
	Heartbeat time.Duration
}

// A Will is a message to send when a session is lost.
type Will struct {
	Send Send
	// Delay gives the client time to resume its session, which cancels the will. If the session is discarded
	// sooner, the will is sent then.
	Delay time.Duration
}

// SessionInfo describes a new session and the limits that it is under.
type SessionInfo struct {
	// ID is the connection's id in DISPLAY CONN.
	ID         string
	BrokerName string
	// User is who the broker takes the client to be; empty if it gave no login.
	User string
	// LoginValidFor, unless zero, is how long from its opening the session's login holds. The broker then ends it with
	// ReasonNotAuthorized, unless a [Renewer] has replaced the login.
	LoginValidFor time.Duration
	// Resumed reports that a kept session was found.
	Resumed bool
	// MaxBodyBytes is the broker's MAXMSGL.
	MaxBodyBytes int
	// MaxTransactionMessages (MAXUMSGS) and MaxTransactionBytes bound a [Transaction]. Whoever collects one
	// refuses to go past them.
	MaxTransactionMessages int
	MaxTransactionBytes    int
	// Members, if they were asked for, are this broker and then the others in its clusters that are not suspended.
	Members []Member
}

// A Member is a broker that a client could connect to.
type Member struct {
	Name string
	// Addresses are its native port and those of its standbys, each as HOST:PORT. A broker in no cluster gives none.
	Addresses []string
	Labels    map[string]string
}

// CloseOptions say how a session ends.
type CloseOptions struct {
	// Lost means that the client went without saying goodbye: its will is sent, and each consumer's oldest
	// unsettled message has its backout count raised. Otherwise consumers end as by [Session.Detach].
	Lost bool
	// KeepFor, if set, replaces the KeepFor of a session that had one.
	KeepFor *time.Duration
}
