package e2e_test

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	b := brokertest.New(t, brokertest.Options{})
	// Every shell's script asks the program through __complete.
	for command, want := range map[string]string{
		"completion bash": "__complete", "completion zsh": "__complete", "completion fish": "__complete", "completion powershell": "__complete",
		"__complete ser": "serve\t", "__complete user a": "add\t", "__complete pub --pers": "--persistent\t",
	} {
		if got := b.CLI("", strings.Fields(command)...); got.Status != 0 || !strings.Contains(got.Stdout, want) {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}
