package host

import (
	"context"
	"errors"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/logins"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

type remoteAuthenticator struct {
	process *Process
	client  pb.AuthenticatorClient
}

func (a remoteAuthenticator) Authenticate(ctx context.Context, c sdk.Credentials) (sdk.Authentication, error) {
	response, err := a.client.Authenticate(ctx, logins.CredentialsToProto(c))
	switch {
	case err != nil:
		return sdk.Authentication{}, a.process.callError(ctx, err)
	case response.Problem != "":
		return sdk.Authentication{}, errors.New(response.Problem)
	case pb.AuthOutcome_name[int32(response.Outcome)] == "":
		return sdk.Authentication{}, a.process.nonsense("it answered a login with the outcome %d", response.Outcome)
	}
	return logins.AnswerFromProto(response), nil
}

// A LinkedAuthenticator is one in this process that behaves as one in another does: a panic is an error, and a call
// returns when its context ends, whatever the plugin does.
type LinkedAuthenticator struct {
	plugin sdk.Authenticator
	// running bounds the calls that a stuck plugin can gather.
	running chan struct{}
}

// LinkAuthenticator wraps a plugin.
func LinkAuthenticator(plugin sdk.Authenticator) *LinkedAuthenticator {
	return &LinkedAuthenticator{plugin, make(chan struct{}, 4096)}
}

// Authenticate implements [sdk.Authenticator].
func (a *LinkedAuthenticator) Authenticate(ctx context.Context, c sdk.Credentials) (sdk.Authentication, error) {
	select {
	case a.running <- struct{}{}:
	case <-ctx.Done():
		return sdk.Authentication{}, context.Cause(ctx)
	}
	var answer sdk.Authentication
	done := make(chan error, 1)
	go func() {
		defer func() { <-a.running }()
		var err error
		answer, err = logins.Ask(ctx, a.plugin, c)
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return sdk.Authentication{}, context.Cause(ctx)
	}
}

// Close closes the plugin, if it can be closed.
func (a *LinkedAuthenticator) Close() error { return logins.Close(a.plugin) }
