package console

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

const (
	maxRequestBytes = 4 << 20
	// patience is how long a browser may take to send a request, or to read a reply.
	patience = 10 * time.Second
	// recheckEvery is how often a call that goes on must pass its login again.
	recheckEvery = time.Second
)

// A Call is one JSON request, posted to /api/NAME and answered by lines of JSON: replies, and last of all perhaps a
// failure.
type Call struct {
	name string
	run  func(ctx context.Context, who Caller, body []byte, reply func(any) error) error
}

// Handle answers a call with run, which checks the caller's rights.
func Handle[Request, Reply any](name string, run func(ctx context.Context, who Caller, request Request, reply func(Reply) error) error) Call {
	return Call{name, func(ctx context.Context, who Caller, body []byte, reply func(any) error) error {
		var request Request
		if err := decode(body, &request); err != nil {
			return err
		}
		return run(ctx, who, request, func(r Reply) error { return reply(r) })
	}}
}

// answer is like Handle for a call with one reply.
func answer[Request, Reply any](name string, run func(context.Context, Caller, Request) (Reply, error)) Call {
	return Handle(name, func(ctx context.Context, who Caller, request Request, reply func(Reply) error) error {
		only, err := run(ctx, who, request)
		if err != nil {
			return err
		}
		return reply(only)
	})
}

func (c *Console) serve(call Call, w http.ResponseWriter, r *http.Request) {
	out := &response{w: w}
	body, err := readBody(w, r)
	if err != nil {
		out.fail(err)
		return
	}
	who, err := c.identify(r)
	if err != nil {
		out.fail(err)
		return
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	go func() { cancel(c.whileLoggedIn(ctx, r)) }()
	err = call.run(ctx, who, body, out.reply)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		out.fail(err)
	}
}

// whileLoggedIn returns when ctx ends, or r would no longer be admitted.
func (c *Console) whileLoggedIn(ctx context.Context, r *http.Request) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(recheckEvery):
		}
		if _, err := c.identify(r); err != nil {
			return err
		}
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	// No form can send this type, nor can another site's script without asking first.
	if r.Header.Get("Content-Type") != "application/json" {
		return nil, sdk.Errorf(sdk.ReasonOptionsError, "a call needs Content-Type: application/json")
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(patience)) // A connection that is gone fails the read too.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return nil, sdk.Errorf(sdk.ReasonOptionsError, "the console takes requests of up to %d MiB; use the command line for more", maxRequestBytes>>20)
	} else if err != nil {
		return nil, err
	}
	return body, connection.SetReadDeadline(time.Time{})
}

func readRequest(w http.ResponseWriter, r *http.Request, request any) error {
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	return decode(body, request)
}

func decode(body []byte, request any) error {
	if err := json.Unmarshal(body, request); err != nil {
		return sdk.Errorf(sdk.ReasonOptionsError, "the request is not understood; load the page again: %v", err)
	}
	return nil
}

type response struct {
	w     http.ResponseWriter
	begun bool
}

type line struct {
	Reply   any      `json:"reply,omitempty"`
	Failure *failure `json:"failure,omitempty"`
}

type failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// SignIn is set if the caller is not logged in, rather than short of a right.
	SignIn bool `json:"sign_in,omitempty"`
}

func (r *response) reply(value any) error { return r.write(http.StatusOK, line{Reply: value}) }

func (r *response) fail(err error) {
	reason, status := sdk.ReasonOf(err), http.StatusBadRequest
	f := &failure{Reason: reason.Error(), Message: detailOf(err)}
	_, f.SignIn = errors.AsType[loginError](err)
	switch {
	case f.SignIn:
		status = http.StatusUnauthorized
	case reason == sdk.ReasonNotAuthorized:
		status = http.StatusForbidden
	case reason.Retryable():
		status = http.StatusServiceUnavailable
	}
	_ = r.write(status, line{Failure: f}) // There is nobody left to tell.
}

func (r *response) write(status int, l line) error {
	connection := http.NewResponseController(r.w)
	_ = connection.SetWriteDeadline(time.Now().Add(patience)) // A connection that is gone fails the write too.
	if !r.begun {
		r.begun = true
		r.w.Header().Set("Content-Type", "application/x-ndjson")
		r.w.Header().Set("X-Accel-Buffering", "no")
		r.w.WriteHeader(status)
	}
	return errors.Join(json.NewEncoder(r.w).Encode(l), connection.Flush(), connection.SetWriteDeadline(time.Time{}))
}

func detailOf(err error) string {
	if reasoned, ok := errors.AsType[*sdk.Error](err); ok {
		return reasoned.Detail
	}
	return err.Error()
}
