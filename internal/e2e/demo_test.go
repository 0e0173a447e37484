package e2e_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	command := brokertest.Command(t.Context(), "demo")
	command.Env = append(command.Env, "TMPDIR="+temporary, "GRAFTMQ_STORAGE_PLUGIN=memory")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	for _, want := range []string{
		`Apples +12 .* GROCER$`,
		`Potatoes .* CANTEEN$`,
		`Leeks .* BARGAINS$`,
		`Plums .* GROCER CANTEEN BARGAINS$`,
		`Herring .* STRAYS$`,
		`DEAD.LETTERS .*"now":0.39.*\n.*MQRC_Q_FULL \(2053\).* TILL$`,
		`4000 prices: none lost, none twice, all in order$`,
		`\A[^\x1b]*\z`,
	} {
		if !regexp.MustCompile("(?m)" + want).Match(output) {
			t.Errorf("no match for %s in:\n%s", want, output)
		}
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("the demo has left %v behind (%v)", left, err)
	}
}
