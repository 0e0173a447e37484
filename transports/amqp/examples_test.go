package amqp_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/clienttest"
)

const examples = "../../examples/clients/amqp/"

// run returns the lines that a client prints.
func (r *rig) run(client *exec.Cmd) []string {
	r.t.Helper()
	var complaints strings.Builder
	client.Stderr = &complaints
	output, err := client.Output()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s%s", client, err, output, &complaints)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func (r *rig) proton(script string) []string {
	r.t.Helper()
	return r.run(clienttest.Python(r.t, "proton", "python3-qpid-proton", script, r.Address("amqp")))
}

func TestTheProtonExample(t *testing.T) {
	r := start(t, brokertest.Options{Mode: brokertest.Process, MQSC: "DEFINE QLOCAL(ORDERS)\nDEFINE QLOCAL(INVOICES)"})
	r.equal(r.proton(examples+"orders.py"), []string{"invoice for apples", "invoice for pears", "invoice for plums"})
	r.equal([]string{r.depth("ORDERS"), r.depth("INVOICES")}, []string{"0", "3"})
}

func TestTheProtonExampleSaysThatItsQueueIsMissing(t *testing.T) {
	r := start(t, brokertest.Options{})
	output, err := clienttest.Python(t, "proton", "python3-qpid-proton", examples+"orders.py", r.Address("amqp")).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "(2085)") {
		t.Fatalf("got %v and %q", err, output)
	}
}

func TestProton(t *testing.T) {
	r := start(t, brokertest.Options{})
	r.equal(r.proton("testdata/proton_features.py"), []string{"ok"})
}

func TestTheRheaExample(t *testing.T) {
	r := start(t, brokertest.Options{Mode: brokertest.Process})
	r.equal(r.run(clienttest.Node(t, "rhea", examples+"prices.js", r.Address("amqp"))), []string{"apples cost 120", "plums cost 95"})
}
