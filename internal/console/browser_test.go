package console_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

// markup would set window.ran if a page ever took it for HTML.
const markup = `"><img src=x onerror="window.ran=1"><svg onload="window.ran=1">`

func findChromium(t *testing.T) string {
	chromium, noChromium := exec.LookPath("chromium")
	_, noNode := exec.LookPath("node")
	_, noDriver := os.Stat("node_modules/playwright-core")
	for _, missing := range []error{noChromium, noNode, noDriver} {
		const needs = "needs chromium, node, and `npm ci` in internal/console: %v"
		if missing != nil && os.Getenv("CI") != "" {
			t.Fatalf(needs, missing)
		} else if missing != nil {
			t.Skipf(needs, missing)
		}
	}
	return chromium
}

func TestInChromium(t *testing.T) {
	chromium := findChromium(t)
	b := brokertest.Start(t, brokertest.Options{Listeners: []string{"console"}})
	addUser(t, b, password, "root", "--group", "mqm")
	addUser(t, b, password, "ann")
	b.MQSC(shop + `
		ALTER TOPIC(FRUIT) DEFPRTY(4)
		DEFINE TOPIC(ORDERS) TOPICSTR('orders') USEDLQ(YES)
		DEFINE QLOCAL(TIGHT) MAXDEPTH(1)
		DEFINE SUB('tight') TOPICSTR('orders') DEST(TIGHT)
		DEFINE SUB('heavy') TOPICSTR('parcels/#') SELECTOR('kilos > 20') DEST(MINE)
		DEFINE SUB('` + markup + `') TOPICSTR('odd/#') DESTCLAS(MANAGED)`)
	startNeighbours(t, b)
	odd := retained("odd/"+markup+"\u202e", "<script>window.ran=1</script>"+markup)
	odd.Message.Properties, odd.Message.ContentType = fields{"note": markup}, markup
	order := sdk.Send{Message: sdk.Message{Topic: "orders", Body: []byte("an order")}}
	sends := []sdk.Send{odd, order, order, order, retained("prices/fruit/apples", "0.40")}
	for i := range 1000 {
		sends = append(sends, retained(fmt.Sprint("sensors/device-", i), fmt.Sprint("reading ", i)))
	}
	for i := range sends {
		sends[i].Message.Persistent = true
	}
	send(t, b, sends...)
	b.Restart()
	b.CLI("", "put", "MINE", "for the chart of memory, where stored messages take none", "--non-persistent")

	tasks := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "testdata/tasks.js")
	tasks.Env = append(os.Environ(), "CHROMIUM="+chromium, "SITE=http://"+b.Address("console")+"/", "PASSWORD="+password, "MARKUP="+markup,
		"LINK="+strings.TrimSpace(b.CLI("", "console").Stdout))
	output, err := tasks.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
}

// startNeighbours leads a channel from b to HUB, and one from there to FAR, which has no receiver for it.
func startNeighbours(t *testing.T, b *brokertest.Broker) {
	start := func(name string) *brokertest.Broker {
		return brokertest.Start(t, brokertest.Options{Settings: []string{"name=" + name, "storage.plugin=memory"}})
	}
	connect := func(from, to *brokertest.Broker, name string) {
		from.MQSC(fmt.Sprintf(`DEFINE QLOCAL(%s) USAGE(XMITQ)
			DEFINE CHANNEL(TO.%[1]s) CHLTYPE(SDR) XMITQ(%[1]s) CONNAME('%s')
			START CHANNEL(TO.%[1]s)`, name, to.Address("grpc")))
	}
	hub, far := start("HUB"), start("FAR")
	hub.MQSC("DEFINE CHANNEL(TO.HUB) CHLTYPE(RCVR)")
	connect(b, hub, "HUB")
	connect(hub, far, "FAR")
	hub.CLI("", "put", "ORDERS@FAR", "1", "2", "3")
}
