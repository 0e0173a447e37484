package brokertest

import (
	"strings"

	"github.com/graftmq/graftmq/internal/server"
)

// Launch starts a broker that may stand by, and does not wait for it.
func (b *Broker) Launch() {
	b.t.Helper()
	if b.running != nil {
		b.t.Fatal("the broker is already running")
	}
	running, err := launch(b.arguments(), b.Options, &b.log)
	if err != nil {
		b.t.Fatal(err)
	}
	b.running, running.mayStandBy = running, true
}

// TakeOvers counts the ready lines that the broker has printed since Launch, and takes its addresses from the last.
// It fails the test if the broker has ended.
func (b *Broker) TakeOvers() int {
	b.t.Helper()
	select {
	case <-b.running.ended:
		b.t.Fatalf("the broker has ended with exit status %d", b.Wait())
	default:
	}
	lines := strings.Split(b.running.stdout.String(), "\n")
	lines = lines[:len(lines)-1]
	for _, line := range lines {
		ready, err := server.ParseReady(line)
		if err != nil {
			b.t.Fatal(err)
		}
		b.ready = ready
	}
	return len(lines)
}
