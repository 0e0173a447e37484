package authtest_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/authtest"
)

// A plugin knows one user, and has the fault that it is given.
type plugin struct {
	sdk.Environment
	fault    string
	accepted atomic.Bool
}

func (p *plugin) Authenticate(_ context.Context, c sdk.Credentials) (sdk.Authentication, error) {
	switch {
	case p.fault == "logs":
		p.Log.Debug("login", "password", c.Password)
	case p.fault == "panics" && c.User == "":
		panic("no user")
	default:
		p.Log.Debug("login", "credentials", c)
	}
	if c.User != "ann" && (p.fault != "wildcard" || c.User != "*") {
		return sdk.Authentication{}, nil
	}
	if c.User == "*" || c.Password == "correct horse" || p.fault == "empty" && c.Password == "" || p.fault == "remembers" && p.accepted.Load() {
		p.accepted.Store(true)
		return sdk.Authentication{Outcome: sdk.AuthAccepted, User: map[bool]string{false: "ann", true: "Ann"}[p.fault == "misnames"]}, nil
	}
	return sdk.Authentication{Outcome: sdk.AuthRefused}, nil
}

func TestTheSuiteFindsEachFault(t *testing.T) {
	samples := []authtest.Sample{{Credentials: sdk.Credentials{User: "ann", Password: "correct horse"}, Want: sdk.AuthAccepted, As: "ann"}}
	for fault, rule := range map[string]string{
		"none": "", "logs": "holds a password", "panics": "odd credentials", "wildcard": "odd credentials",
		"empty": "wrong or empty", "remembers": "wrong or empty", "misnames": "each sample",
	} {
		var failed string
		start := func(env sdk.Environment) (sdk.Authenticator, error) {
			return &plugin{Environment: env, fault: fault}, nil
		}
		for _, check := range authtest.Checks(start, nil, samples) {
			if check.Run(t.Context()).Err != nil {
				failed += check.Name + "; "
			}
		}
		if !strings.Contains(failed, rule) || rule == "" && failed != "" {
			t.Errorf("with the fault %q, these failed: %s", fault, failed)
		}
	}
}
