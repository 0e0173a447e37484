package login_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	lt "github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// rights let the group apps connect and use the queue Q, and the group payroll use the queue PAY.
const rights = `DEFINE QLOCAL(Q)
	DEFINE QLOCAL(PAY)
	SET AUTHREC OBJTYPE(QMGR) GROUP('apps') AUTHADD(CONNECT,DSP)
	SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) GROUP('apps') AUTHADD(PUT,GET,BROWSE)
	SET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) GROUP('payroll') AUTHADD(PUT,GET)
`

func inGroups(groups ...string) lt.Claims { return lt.Claims{"groups": groups} }

// withIssuer starts a broker that asks the oidc plugin.
func withIssuer(t *testing.T, mode string, settings ...string) (*brokertest.Broker, *lt.Issuer) {
	t.Parallel()
	issuer := lt.StartIssuer(t)
	settings = slices.Concat(issuer.Settings(), []string{"auth.plugins=oidc"}, settings)
	return brokertest.Start(t, brokertest.Options{Mode: mode, Settings: settings, MQSC: rights}), issuer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func succeeds(t *testing.T, o brokertest.Outcome) string {
	t.Helper()
	if o.Status != 0 {
		t.Fatalf("expected success, and got %+v", o)
	}
	return o.Stdout
}

func fails(t *testing.T, o brokertest.Outcome, with string) {
	t.Helper()
	if o.Status == 0 || !strings.Contains(o.Stdout+o.Stderr, with) {
		t.Fatalf("expected a failure with %q, and got %+v", with, o)
	}
}

func refused(t *testing.T, err error, reason sdk.Reason, with string) {
	t.Helper()
	if sdk.ReasonOf(err) != reason || !strings.Contains(err.Error(), with) {
		t.Fatalf("expected %v with %q, and got %v", reason, with, err)
	}
}

func open(t *testing.T, b *brokertest.Broker, user, password string) sdk.Session {
	t.Helper()
	session, err := b.Outsider().Connect(t.Context(), sdk.ConnectOptions{User: user, Password: password})
	must(t, err)
	return session
}

// try logs in and out.
func try(t *testing.T, b *brokertest.Broker, user, password string) error {
	session, err := b.Outsider().Connect(t.Context(), sdk.ConnectOptions{User: user, Password: password})
	if err != nil {
		return err
	}
	return session.Close(t.Context(), sdk.CloseOptions{})
}

func put(t *testing.T, session sdk.Session, queue string) error {
	answered := make(chan error, 1)
	session.Send(t.Context(), []sdk.Send{{Queue: queue}}, func(results []sdk.Result) { answered <- results[0].Err })
	return <-answered
}

// ending waits for the broker to end a session, and returns why.
func ending(t *testing.T, session sdk.Session) error {
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	for {
		if _, err := session.Receive(ctx); err != nil {
			return err
		}
	}
}

// expectNoSecrets stops the broker, and searches its log and its audit log.
func expectNoSecrets(t *testing.T, b *brokertest.Broker, secrets ...string) {
	t.Helper()
	b.Stop()
	logs := b.Log()
	files, _ := filepath.Glob(filepath.Join(b.DataDir, "audit", "*")) // The pattern is well formed.
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		logs += string(content)
	}
	if !strings.Contains(logs, `"event":"refusal"`) {
		t.Error("the audit log has no refusal")
	}
	for _, secret := range secrets {
		if len(secret) > 10 && strings.Contains(logs, secret[:min(len(secret), 200)]) {
			t.Errorf("the logs hold %q", secret)
		}
	}
}

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
