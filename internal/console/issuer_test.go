package console_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/logintest"
)

func TestSigningInThroughTheIssuerInChromium(t *testing.T) {
	chromium, issuer := findChromium(t), logintest.StartIssuer(t)
	b := brokertest.Start(t, brokertest.Options{
		Listeners: []string{"console"}, Settings: append(issuer.Settings(), "auth.plugins=oidc", "auth.admin_groups=oidc:operators"),
	})
	tasks := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "testdata/issuer.js")
	tasks.Env = append(os.Environ(), "CHROMIUM="+chromium, "SITE=http://"+b.Address("console")+"/")
	output, err := tasks.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
}
