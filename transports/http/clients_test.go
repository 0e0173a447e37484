package rest_test

import (
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/clienttest"
	"github.com/graftmq/graftmq/sdk"
)

func output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	printed, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	return string(printed)
}

func TestCurlExample(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"sh", "curl"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
			t.Skipf("this needs %s: %v", program, err)
		}
	}
	r := start(t, brokertest.Options{Mode: brokertest.Process})
	got := output(t, exec.CommandContext(t.Context(), "sh", "../../examples/clients/http/orders.sh", r.Address("http")))
	equal(t, "output", got, "\"curdepth\":1\n12 kg of apples\n")
	r.await("DISPLAY QLOCAL(EXAMPLE.ORDERS)", "CURDEPTH", "0")
}

func TestEventSourceExample(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{Mode: brokertest.Process})
	got := output(t, clienttest.Node(t, "eventsource", "../../examples/clients/http/prices.js", r.Address("http")))
	equal(t, "output", got, "Price/Fruit/Apples 0.40 12 kg\n")
	r.refused(http.StatusNotFound, sdk.ReasonNoSubscription, http.MethodGet, v3+"/subscription/large-lots/events", "")
}
