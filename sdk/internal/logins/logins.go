// Package logins is how an [sdk.Authenticator] is called, whether it is linked or in a process.
package logins

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// Ask turns a panic into an error, so that one client's odd credentials do not fail the others' logins.
func Ask(ctx context.Context, a sdk.Authenticator, c sdk.Credentials) (answer sdk.Authentication, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			answer, err = sdk.Authentication{}, fmt.Errorf("it panicked: %v", cause)
		}
	}()
	return a.Authenticate(ctx, c)
}

// Close closes an authenticator that wants it.
func Close(a sdk.Authenticator) error {
	if closer, ok := a.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// CredentialsToProto makes a request.
func CredentialsToProto(c sdk.Credentials) *pb.AuthenticateRequest {
	return &pb.AuthenticateRequest{User: c.User, Password: []byte(c.Password), Certificate: c.Certificate, Protocol: c.Protocol, RemoteAddress: c.RemoteAddress}
}

// CredentialsFromProto undoes [CredentialsToProto].
func CredentialsFromProto(p *pb.AuthenticateRequest) sdk.Credentials {
	return sdk.Credentials{User: p.User, Password: string(p.Password), Certificate: p.Certificate, Protocol: p.Protocol, RemoteAddress: p.RemoteAddress}
}

// AnswerToProto makes a response. A time that does not fit stays on its side of now, and never becomes "no limit".
func AnswerToProto(a sdk.Authentication) *pb.AuthenticateResponse {
	p := &pb.AuthenticateResponse{Outcome: pb.AuthOutcome(a.Outcome), User: a.User, Groups: a.Groups, Reason: a.Reason, ReuseFor: int64(a.ReuseFor)}
	switch {
	case a.Until.IsZero():
	case a.Until.After(time.Unix(0, math.MaxInt64)):
		p.Until = math.MaxInt64
	case a.Until.Unix() <= 0:
		p.Until = 1
	default:
		p.Until = a.Until.UnixNano()
	}
	return p
}

// AnswerFromProto undoes [AnswerToProto].
func AnswerFromProto(p *pb.AuthenticateResponse) sdk.Authentication {
	a := sdk.Authentication{Outcome: sdk.AuthOutcome(p.Outcome), User: p.User, Groups: p.Groups, Reason: p.Reason, ReuseFor: time.Duration(p.ReuseFor)}
	if p.Until != 0 {
		a.Until = time.Unix(0, p.Until)
	}
	return a
}
