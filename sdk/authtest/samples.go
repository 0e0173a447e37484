package authtest

import (
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/jsonl"
)

// A Sample is a login and the answer that it should get.
type Sample struct {
	Credentials sdk.Credentials
	Want        sdk.AuthOutcome
	// As, unless empty, is the user that it must be accepted as. Groups, unless nil, are that user's, in any order.
	As     string
	Groups []string
}

type sampleLine struct {
	User, Password, Certificate, Protocol, Address, Want, As string
	Groups                                                   []string
}

// ReadSamples reads a file with one JSON object a line:
//
//	{"user": "Ann", "password": "correct horse", "want": "accepted", "as": "ann", "groups": ["shop"]}
//
// "want" is "accepted", "refused" or "unknown". A line may also have "protocol", "address", and a "certificate" in PEM.
func ReadSamples(path string) ([]Sample, error) {
	return jsonl.Read(path, func(l sampleLine) (Sample, error) {
		s := Sample{Credentials: sdk.Credentials{User: l.User, Password: l.Password, Protocol: l.Protocol, RemoteAddress: l.Address}, As: l.As, Groups: l.Groups}
		if block, _ := pem.Decode([]byte(l.Certificate)); block != nil {
			s.Credentials.Certificate = block.Bytes
		} else if l.Certificate != "" {
			return s, errors.New(`"certificate" is not PEM`)
		}
		for _, s.Want = range []sdk.AuthOutcome{sdk.AuthAccepted, sdk.AuthRefused, sdk.AuthUnknown} {
			if l.Want == s.Want.String() {
				return s, nil
			}
		}
		return s, fmt.Errorf(`"want" is %q, and must be accepted, refused or unknown`, l.Want)
	})
}
