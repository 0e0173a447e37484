package mqtt_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/graftmq/graftmq/internal/brokertest"
)

// BenchmarkIdleConnections reports how far the resident memory of the broker and its plugins grows for each client.
func BenchmarkIdleConnections(b *testing.B) {
	const clients = 10_000
	for filters := range 2 {
		b.Run(fmt.Sprint("filters=", filters), func(b *testing.B) {
			for b.Loop() {
				broker := start(b, brokertest.Options{Binary: true, Mode: brokertest.Process})
				before := residentKiB(b, broker)
				all := make([]*puppet, clients)
				for i := range all {
					id := fmt.Sprint("device", i)
					if all[i] = connect(b, broker, packets.Connect{ClientID: id, KeepAlive: 600}); filters > 0 {
						equal(b, "SUBACK", all[i].subscribe(nil, filter{Topic: "commands/" + id, QoS: 1}), "01")
					}
					equal(b, "CONNACK", all[i].connack.ReasonCode, 0)
				}
				b.ReportMetric(float64(residentKiB(b, broker)-before)/clients, "KiB/conn")
				for _, p := range all {
					p.Close()
				}
				broker.Stop()
			}
		})
	}
}

func residentKiB(b *testing.B, broker *brokertest.Broker) (total int) {
	plugins := broker.Plugins()
	for _, pid := range []int{broker.PID(), plugins["transport/mqtt"].PID, plugins["storage/wal"].PID} {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		check(b, err)
		_, rest, _ := strings.Cut(string(status), "VmRSS:")
		var resident int
		_, err = fmt.Sscan(rest, &resident)
		check(b, err)
		total += resident
	}
	return total
}
