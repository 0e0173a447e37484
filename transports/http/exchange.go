package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/transit"
	"github.com/graftmq/graftmq/transports/internal/listener"
)

const (
	// A body has the stall timeout, and a second more for each slowestUpload bytes that have come.
	slowestUpload = 16 << 10
	// Each writeChunk bytes of a response have the stall timeout.
	writeChunk = 64 << 10
	// closeTimeout bounds the wait for what a session has settled to reach the disk.
	closeTimeout = 30 * time.Second
)

// An exchange is one request, the session that it runs in, and its response.
type exchange struct {
	*transport
	broker sdk.Broker
	// serving ends when the transport stops, and ctx also when the client goes.
	serving context.Context

	ctx     context.Context
	request *http.Request
	path    map[string]string
	query   query
	// body has the memory of what readBody returned, until it is released.
	body *transit.Body

	session    sdk.Session
	closing    sdk.CloseOptions
	rootLookup rootLookup

	response http.ResponseWriter
	control  *http.ResponseController
	answered bool
}

func (t *transport) handle(serving context.Context, broker sdk.Broker, w http.ResponseWriter, r *http.Request) {
	x := &exchange{
		transport: t, broker: broker, serving: serving, ctx: r.Context(), request: r, response: w, control: http.NewResponseController(w),
	}
	setBrowserSecurityHeaders(w.Header())
	err := x.dispatch()
	x.body.Release()
	x.logout()
	switch {
	case err == nil:
	case !x.answered:
		x.writeError(err)
	case x.ctx.Err() == nil:
		t.log.Info("a response was cut short", "client", r.RemoteAddr, "error", err)
	}
	x.renewWriteDeadline()
}

func (x *exchange) version() version { return version(x.path["version"]) }

func (x *exchange) login() error { return x.loginWith(sdk.ConnectOptions{}) }

// loginWith opens the exchange's session, in place of any that it has.
func (x *exchange) loginWith(options sdk.ConnectOptions) error {
	x.logout()
	peer := listener.Peer(x.request.RemoteAddr, x.request.TLS)
	options.Protocol, options.RemoteAddress, options.Certificate = "http", peer.RemoteAddress, peer.Certificate
	options.Application = strings.ToValidUTF8(x.request.UserAgent(), "?")

	var basic bool
	options.User, options.Password, basic = x.request.BasicAuth()
	scheme, token, _ := strings.Cut(x.request.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); strings.EqualFold(scheme, "Bearer") && token != "" {
		options.Password = token
	} else if !basic && scheme != "" {
		return refuse(http.StatusUnauthorized, sdk.ReasonNotAuthorized, "the Authorization header is neither a Basic login nor a Bearer token")
	}
	session, err := x.broker.Connect(x.ctx, options)
	if errors.Is(err, sdk.ReasonNotAuthorized) {
		return &refusal{status: http.StatusUnauthorized, cause: err}
	}
	if err == nil {
		x.session = session
	}
	return err
}

// logout releases whatever the session still holds.
func (x *exchange) logout() {
	if x.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), closeTimeout)
	defer cancel()
	_ = x.session.Close(ctx, x.closing) // At worst, a message that was acknowledged comes again.
	x.session = nil
}

// readBody returns tooLong, without reading, for a body that claims to be longer than limit.
func (x *exchange) readBody(limit int, tooLong error) ([]byte, error) {
	if x.request.Body == http.NoBody {
		return nil, nil
	}
	if x.request.ContentLength > int64(limit) {
		x.Header().Set("Connection", "close") // or net/http would read it
		return nil, tooLong
	}
	x.body = x.budget.NewBody(int(x.request.ContentLength))
	length, err := x.body.ReadFrom(&pacedReader{
		Reader:  http.MaxBytesReader(x.response, x.request.Body, int64(limit)),
		control: x.control, deadline: time.Now().Add(x.stallTimeout), patience: x.stallTimeout,
	})
	switch _, exceeded := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return x.body.Bytes(x.ctx)
	case errors.Is(err, sdk.ReasonOutOfMemory):
		return nil, err
	case exceeded:
		return nil, tooLong
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout, sdk.ReasonConnectionBroken, "the body came too slowly, and was dropped after %d bytes", length)
	}
	return nil, refuse(http.StatusBadRequest, sdk.ReasonConnectionBroken, "the body cannot be read, and was dropped: %v", err)
}

// A pacedReader fails once its client is more than patience behind slowestUpload, or silent for that long.
type pacedReader struct {
	io.Reader
	control  *http.ResponseController
	deadline time.Time
	patience time.Duration
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if err := r.control.SetReadDeadline(r.deadline); err != nil {
		return 0, err
	}
	n, err := r.Reader.Read(p)
	now := time.Now()
	r.deadline = now.Add(min(r.deadline.Sub(now)+time.Duration(n)*time.Second/slowestUpload, r.patience))
	return n, err
}

func (x *exchange) Header() http.Header { return x.response.Header() }

func (x *exchange) WriteHeader(status int) {
	x.answered = true
	x.response.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (written int, err error) {
	x.answered = true
	for chunk := range slices.Chunk(p, writeChunk) {
		x.renewWriteDeadline()
		n, err := x.response.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// flush returns once the operating system has all that was written.
func (x *exchange) flush() error {
	x.answered = true
	x.renewWriteDeadline()
	return x.control.Flush()
}

func (x *exchange) renewWriteDeadline() {
	_ = x.control.SetWriteDeadline(time.Now().Add(x.stallTimeout)) // If it fails, so does the next write.
}

// await returns the answer to one of the session's asynchronous calls. It waits a while longer than ctx, so that
// a transport that is stopping does not refuse a message that the broker has taken.
func await[T any](ctx context.Context, call func(done func(T))) (answer T, err error) {
	answers := make(chan T, 1)
	call(func(answer T) { answers <- answer })
	select {
	case answer = <-answers:
		return answer, nil
	case <-ctx.Done():
	}
	select {
	case answer = <-answers:
		return answer, nil
	case <-time.After(listener.Grace):
		return answer, ctx.Err()
	}
}
