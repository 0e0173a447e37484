// Package control carries the command line's calls to a running broker, for what neither the session API nor MQSC
// can express. A call is one JSON request answered by a stream of JSON replies, on the native listener and under the
// same login as a session. It is private to this binary, and may change from one version to the next.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/graftmq/graftmq/sdk"
)

const (
	serviceName = "graftmq.internal.Control"
	methodName  = "Call"
)

// A Call is the name of a call, typed with its request and its replies.
type Call[Request, Reply any] string

// A Client makes calls under one login.
type Client struct {
	Conn           grpc.ClientConnInterface
	User, Password string
}

type request struct {
	Call           string
	User, Password string
	Body           json.RawMessage
}

// A response is a reply or, last of all, a failure.
type response struct {
	Body    json.RawMessage `json:",omitempty"`
	Failure *sdk.Error      `json:",omitempty"`
}

// Each makes the call and visits its replies. It stops at visit's first error and returns that.
func (call Call[Request, Reply]) Each(ctx context.Context, c Client, arguments Request, visit func(Reply) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body, err := json.Marshal(arguments)
	if err != nil {
		return err
	}
	stream, err := c.Conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+serviceName+"/"+methodName)
	if err != nil {
		return transportError(ctx, sdk.ReasonBrokerUnavailable, err)
	}
	// A send that fails with EOF has its cause in the next receive.
	if err := send(stream, request{string(call), c.User, c.Password, body}); err != nil && !errors.Is(err, io.EOF) {
		return transportError(ctx, sdk.ReasonConnectionBroken, err)
	}
	for {
		var answer response
		if err := receive(stream, &answer); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return transportError(ctx, sdk.ReasonConnectionBroken, err)
		}
		if answer.Failure != nil {
			return answer.Failure
		}
		var reply Reply
		if err := json.Unmarshal(answer.Body, &reply); err != nil {
			return fmt.Errorf("the broker's reply to %q is not understood; use its version of graftmq: %w", call, err)
		}
		if err := visit(reply); err != nil {
			return err
		}
	}
}

// All makes the call and returns its replies.
func (call Call[Request, Reply]) All(ctx context.Context, c Client, arguments Request) ([]Reply, error) {
	var replies []Reply
	err := call.Each(ctx, c, arguments, func(reply Reply) error {
		replies = append(replies, reply)
		return nil
	})
	return replies, err
}

func transportError(ctx context.Context, reason sdk.Reason, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if status.Code(err) != codes.Unavailable {
		reason = sdk.ReasonUnexpected
	}
	return sdk.Errorf(reason, "%s", status.Convert(err).Message())
}

func send(stream interface{ SendMsg(any) error }, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return stream.SendMsg(wrapperspb.Bytes(encoded))
}

func receive(stream interface{ RecvMsg(any) error }, value any) error {
	var frame wrapperspb.BytesValue
	if err := stream.RecvMsg(&frame); err != nil {
		return err
	}
	return json.Unmarshal(frame.Value, value)
}
