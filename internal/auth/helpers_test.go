package auth_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const password = "correct horse"

func addUser(t *testing.T, b *brokertest.Broker, name string, flags ...string) {
	t.Helper()
	succeeds(t, b.CLI(password+"\n", append([]string{"user", "add", name}, flags...)...))
}

// as runs a command as a user.
func as(b *brokertest.Broker, user, stdin string, args ...string) brokertest.Outcome {
	return b.CLI(stdin, append([]string{"GRAFTMQ_USER=" + user, "GRAFTMQ_PASSWORD=" + password}, args...)...)
}

func succeeds(t *testing.T, o brokertest.Outcome) string {
	t.Helper()
	if o.Status != 0 {
		t.Fatalf("expected success, and got %+v", o)
	}
	return o.Stdout
}

func fails(t *testing.T, o brokertest.Outcome, with ...string) {
	t.Helper()
	for _, want := range with {
		if o.Status == 0 || !strings.Contains(o.Stdout+o.Stderr, want) {
			t.Fatalf("expected a failure with %q, and got %+v", want, o)
		}
	}
}

func connect(t *testing.T, b *brokertest.Broker, options sdk.ConnectOptions) sdk.Session {
	t.Helper()
	options.Password = password
	session, err := b.Native().Connect(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// ending waits for the broker to end a session or its consumer, and returns why.
func ending(t *testing.T, session sdk.Session) error {
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	for {
		events, err := session.Receive(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			if event.Kind == sdk.Ended {
				return event.Err
			}
		}
	}
}

func auditLog(t *testing.T, b *brokertest.Broker, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(b.DataDir, "audit", name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
