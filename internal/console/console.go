// Package console serves the web console: its pages, which are embedded as they are written, and the calls that
// they make. The calls are private to this binary, and may change from one version to the next.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"slices"

	"github.com/graftmq/graftmq/internal/admin"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/telemetry"
	"github.com/graftmq/graftmq/sdk"
)

// Protocol is how the console's sessions appear in DISPLAY CONN.
const Protocol = "console"

//go:embed static
var static embed.FS

// Options connect a console to its server.
type Options struct {
	// Login admits those whom a session would. ownAccount is set for a browser that came by [Console.Invite].
	Login func(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (Caller, error)
	// Issuer is nil unless people can sign in through one.
	Issuer Issuer
	// Broker returns nil while none is serving.
	Broker func() *broker.Broker
	Traces *telemetry.Live
	// Calls are served beside the console's own.
	Calls []Call
}

// A Caller is someone who has logged in to a broker.
type Caller struct {
	Broker    *broker.Broker
	Admin     *admin.Admin
	Authority *auth.Authority
	Principal rights.Principal

	remoteAddress string
}

// A Console is an [http.Handler]. It belongs behind [Hosts.Guard].
type Console struct {
	http.Handler
	options     Options
	tickets     tickets
	invitations invitations
	history     history
}

// New returns a console, which keeps the history for its charts until ctx ends.
func New(ctx context.Context, options Options) *Console {
	routes := http.NewServeMux()
	c := &Console{Handler: routes, options: options}
	pages, _ := fs.Sub(static, "static") // It fails only for an invalid name.
	routes.Handle("GET /", http.FileServerFS(pages))
	routes.HandleFunc("POST /api/sign-in", c.signIn)
	routes.HandleFunc("POST /api/issuer", c.describeIssuer)
	routes.HandleFunc("POST /api/begin-sign-in", c.beginSignIn)
	routes.HandleFunc("POST /api/sign-out", c.signOut)
	for _, call := range slices.Concat(options.Calls, []Call{
		answer("session", describeSession),
		answer("overview", c.overview),
		answer("topics", listTopics),
		answer("topic", describeTopic),
		answer("queues", listQueues),
		answer("subscriptions", listSubscriptions),
		answer("browse", browse),
		answer("dead-letters", listDeadLetters),
		answer("publish", publish),
		answer("explain", explainSend),
		Handle("subscribe", subscribe),
		answer("traces", c.listTraces),
		answer("trace", c.findTrace),
		Handle("watch", c.watchTraces),
		Handle("mqsc", runScript),
		answer("complete", complete),
	}) {
		routes.HandleFunc("POST /api/"+call.name, func(w http.ResponseWriter, r *http.Request) { c.serve(call, w, r) })
	}
	go c.history.keep(ctx, options.Broker)
	return c
}

func (who Caller) mayOnBroker(right rights.Right) error {
	return who.Broker.Authorize(who.Principal, right, rights.Object{Type: rights.ObjectBroker, Name: who.Broker.Name()})
}

func (who Caller) seesQueue(name string) bool {
	return who.Broker.Authorize(who.Principal, auth.RightDisplay, rights.Object{Type: rights.ObjectQueue, Name: name}) == nil
}

func (who Caller) seesTopic(topic string) bool {
	return who.Broker.AuthorizeTopic(who.Principal, auth.RightDisplay, topic) == nil
}

// audited passes a refusal on, having written it to the audit log.
func (who Caller) audited(refusal error) error {
	if refusal != nil {
		who.Authority.Refused(who.Principal.User, refusal)
	}
	return refusal
}

// inSession runs work in a session of its own, so that the broker checks each right as it does for any client. The
// application's name is the one that explain assumes.
func (who Caller) inSession(ctx context.Context, work func(*broker.Session) error) error {
	session, err := who.Broker.Connect(ctx, who.Principal, sdk.ConnectOptions{Application: "graftmq", Protocol: Protocol, RemoteAddress: who.remoteAddress})
	if err != nil {
		return err
	}
	// The session holds nothing that a failure to close it could lose.
	defer session.Close(context.WithoutCancel(ctx), sdk.CloseOptions{})
	return work(session)
}
