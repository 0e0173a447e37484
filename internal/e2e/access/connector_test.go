package access

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestAConnectorHasLimitsAndNoChannel(t *testing.T) {
	t.Parallel()
	peer := startSite(t, brokertest.Options{Listeners: []string{"amqp"}, Args: []string{"--name", "OLD"}, MQSC: "DEFINE QLOCAL(ORDERS)"})
	settings, script := filepath.Join(t.TempDir(), "bridge.yaml"), filepath.Join(t.TempDir(), "start.mqsc")
	must(t, os.WriteFile(settings, []byte(`transports:
  bridge:
    peers: {old: {product: graftmq, url: "amqp://`+peer.Address("amqp")+`"}}
    routes: {orders: {direction: out, queue: ORDERS}}`), 0o600))
	must(t, os.WriteFile(script, []byte("DEFINE QLOCAL(ORDERS)\nDEFINE USERLIMIT('plugin:bridge') MAXCONNS(0)\n"+backstop), 0o600))
	s := startSite(t, brokertest.Options{Args: []string{"--config", settings, "--mqsc", script}})
	s.run("", "put", "ORDERS", "apples")
	s.awaitLog(`msg="a user is refused more connections" user=plugin:bridge`)
	s.mqsc("DELETE USERLIMIT('plugin:bridge')")
	expect(t, peer.run("", "get", "ORDERS", "--count", "1", "--wait", "30s"), "apples")
}
