package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/bench/load"
	"github.com/graftmq/graftmq/bench/system"
)

func TestPatternsChooseWorkloads(t *testing.T) {
	chosen, err := choose("fanout-100,fanout-*,stomp-1")
	var names []string
	for _, w := range chosen {
		names = append(names, w.name)
	}
	if err != nil || !slices.Equal(names, []string{"fanout-100", "fanout-1", "stomp-1"}) {
		t.Errorf("%v, %v", names, err)
	}
	if all, _ := choose("*"); len(all) != len(workloads) {
		t.Error("two workloads have one name")
	}
	if _, err := choose("fanout-1,fanout"); err == nil || !strings.Contains(err.Error(), `"fanout"`) {
		t.Errorf("a pattern that matches nothing gave %v", err)
	}
}

// TestEachDriverAndPatternRunsOnGraftMQ leaves out Java, and has the other peers missing, so that it is quick.
func TestEachDriverAndPatternRunsOnGraftMQ(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	s, err := parseFlags(flag.NewFlagSet("bench", flag.ContinueOnError), []string{
		"--json", "--rounds=1", "--duration=20ms", "--modes=linked", "--dir", t.TempDir(), "--mosquitto", absent, "--rabbitmq", absent, "--workloads",
		"durable-10,durable-encrypted,native-request,native-replay,native-transactions,mqtt-churn,mqtt-v5,mqtt-tls,mqtt-websocket,mqtt-qos*[12],mqtt-latency,mqtt-reconnect," +
			"amqp-sync-32,amqp-request,amqp-drain,stomp-*,http-durable,replicated-amqp",
	})
	if err != nil {
		t.Fatal(err)
	}
	for i := range s.workloads {
		w := &s.workloads[i]
		w.peers = slices.DeleteFunc(slices.Clone(w.peers), func(p system.System) bool { return p == artemis || p == nats || p == jetStream })
		w.shape.Subscribers, w.shape.Backlog, w.shape.Topics = min(w.shape.Subscribers, 20), min(w.shape.Backlog, 200), min(w.shape.Topics, 100)
		if w.shape.Pattern == load.Stream && !w.shape.Persistent {
			w.shape.Bytes = 64 * kib // Fewer of these fit in the window.
		}
	}
	var out bytes.Buffer
	if err := run(t.Context(), s, &out); err != nil {
		t.Fatal(err)
	}
	lines := json.NewDecoder(&out)
	for _, w := range s.workloads {
		var got record
		if err := lines.Decode(&got); err != nil || got.Workload != w.name || got.Ours == 0 || got.OursBrokerCPU == 0 || got.OursLatency.P50 == 0 {
			t.Errorf("%s: %v, %+v", w.name, err, got)
		}
		if wantsRelay := slices.Contains(w.peers, system.System(relay)) || slices.Contains(w.peers, system.System(syncedRelay)); wantsRelay != (got.Relay > 0) {
			t.Errorf("%s: the relay's rate is %v", w.name, got.Relay)
		}
		if (got.Against == "Mosquitto" || strings.HasPrefix(got.Against, "RabbitMQ")) != strings.Contains(got.Missing, "install it with") {
			t.Errorf("%s: of %q it says %q", w.name, got.Against, got.Missing)
		}
	}
	if err := lines.Decode(new(record)); !errors.Is(err, io.EOF) {
		t.Errorf("after the last workload: %v", err)
	}
}
