package release_test

import (
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/queued"
)

func TestMessagesThatTheReleaseLeftOnAStreamAreNeitherObeyedNorLost(t *testing.T) {
	t.Parallel()
	b := released.startBroker(t, "SHOP", brokertest.Options{MQSC: "DEFINE QLOCAL(PRICES)\nDEFINE QLOCAL(DEAD)\nDEFINE SUB(PRICES) TOPICSTR('#') DEST(PRICES)"})
	publish := func(body string) {
		b.run("", "put", queued.DefaultStream, body, "--persistent", "--prop", "psc.Command=Publish", "--prop", "psc.Topic=price")
	}
	awaitDepth := func(queue, depth string) {
		brokertest.Eventually(t, queue+" has a depth of "+depth, func() bool { return b.MQSC("DISPLAY QLOCAL(" + queue + ") CURDEPTH")[0]["CURDEPTH"] == depth })
	}
	publish("old command")
	b.run("", "put", queued.DefaultStream, "old message", "--persistent")
	b.Stop()

	b.install(current)
	b.Start()
	publish("new command")
	awaitDepth("PRICES", "1")
	b.expectBodies("PRICES", "new command")
	b.Restart()
	awaitDepth(queued.DefaultStream, "2")
	b.MQSC("ALTER QMGR DEADQ(DEAD)")
	awaitDepth("DEAD", "2")
	b.expectBodies("DEAD", "old command", "old message")
}
