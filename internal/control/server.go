package control

import (
	"context"
	"encoding/json"
	"errors"

	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
)

// A Login says who a caller is. ctx is the call's, and so holds its peer.
type Login[Caller any] func(ctx context.Context, user, password string) (Caller, error)

// A Handler answers one call.
type Handler[Caller any] struct {
	name string
	run  func(ctx context.Context, caller Caller, body json.RawMessage, reply func(any) error) error
}

// Handle answers call with run, which checks the caller's rights. The error that it returns reaches the client with
// its reason code.
func Handle[Caller, Request, Reply any](
	call Call[Request, Reply], run func(ctx context.Context, caller Caller, request Request, reply func(Reply) error) error,
) Handler[Caller] {
	return Handler[Caller]{string(call), func(ctx context.Context, caller Caller, body json.RawMessage, reply func(any) error) error {
		var arguments Request
		if err := json.Unmarshal(body, &arguments); err != nil {
			return sdk.Errorf(sdk.ReasonOptionsError, "the request of %q is not understood; use the broker's version of graftmq: %v", call, err)
		}
		return run(ctx, caller, arguments, func(r Reply) error { return reply(r) })
	}}
}

// Register serves handlers to the callers that login admits.
func Register[Caller any](server grpc.ServiceRegistrar, login Login[Caller], handlers ...Handler[Caller]) {
	dispatch := func(stream grpc.ServerStream, asked request) error {
		caller, err := login(stream.Context(), asked.User, asked.Password)
		if err != nil {
			return err
		}
		for _, handler := range handlers {
			if handler.name == asked.Call {
				return handler.run(stream.Context(), caller, asked.Body, func(reply any) error { return sendReply(stream, reply) })
			}
		}
		return sdk.Errorf(sdk.ReasonOptionsError, "the broker has no call %q; use its version of graftmq", asked.Call)
	}
	serve := func(_ any, stream grpc.ServerStream) error {
		var asked request
		if err := receive(stream, &asked); err != nil {
			return err
		}
		if err := dispatch(stream, asked); err != nil {
			return send(stream, response{Failure: failure(err)})
		}
		return nil
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName,
		Streams:     []grpc.StreamDesc{{StreamName: methodName, Handler: serve, ServerStreams: true}},
	}, nil)
}

func sendReply(stream grpc.ServerStream, reply any) error {
	body, err := json.Marshal(reply)
	if err != nil {
		return err
	}
	return send(stream, response{Body: body})
}

func failure(err error) *sdk.Error {
	if known, ok := errors.AsType[*sdk.Error](err); ok {
		return known
	}
	return &sdk.Error{Reason: sdk.ReasonOf(err), Detail: err.Error()}
}
