// Cluster starts eight brokers, which are two full repositories, a topic host and five shops, and follows a
// publication from one shop to two others.
//
//	go run ./examples/cluster
package main

import (
	"embed"

	"github.com/graftmq/graftmq/examples/internal/launcher"
)

//go:embed *.mqsc
var scripts embed.FS

func main() {
	launcher.Main(func() (launcher.Example, error) {
		example := launcher.Example{Scripts: scripts, Tour: func(r *launcher.Run) error { return r.Show(tour...) }}
		for i, name := range []string{"FR1", "FR2", "HUB", "SHOP1", "SHOP2", "SHOP3", "SHOP4", "SHOP5"} {
			example.Brokers = append(example.Brokers, launcher.Broker{Name: name, Offset: 101 + i})
		}
		return example, nil
	})
}

const (
	subscribe = "DEFINE SUB(STOCK) TOPICSTR('stock/#') REPLACE"
	proxies   = "DISPLAY SUB(*) SUBTYPE(PROXY) DESTQMGR"
)

var read = []string{"sub", "--durable", "STOCK", "--count", "1", "--wait", "30s", "--json"}

var tour = []launcher.Step{
	{Say: "Every member learns of the others.", At: "SHOP1", MQSC: "DISPLAY CLUSQMGR(*)", Until: launcher.Count("CHANNEL(SHOPS.", 8)},
	{Say: "And of the topic that HUB hosts.", At: "SHOP1", MQSC: "DISPLAY TOPIC(*) TYPE(CLUSTER)", Until: launcher.Count("CLSTATE(ACTIVE)", 1)},

	{Say: "SHOP4 and SHOP5 subscribe.", At: "SHOP4", MQSC: subscribe},
	{At: "SHOP5", MQSC: subscribe},
	{Say: "Their proxies appear on HUB.", At: "HUB", MQSC: proxies, Until: launcher.Count("SYSTEM.PROXY.", 2)},
	{Say: "And nowhere else.", At: "SHOP1", MQSC: proxies, Until: launcher.Count("SYSTEM.PROXY.", 0)},

	{Say: "SHOP1 publishes.", At: "SHOP1", Args: []string{"pub", "stock/apples", "12 crates", "--persistent"}},
	{Say: "It reaches both through HUB, and keeps its origin.", At: "SHOP4", Args: read},
	{At: "SHOP5", Args: read},
	{Say: "SHOP1 has channels to its repository and to HUB, and to no other shop.", At: "SHOP1", MQSC: "DISPLAY CHSTATUS(*)"},

	{Say: "Ending a subscription removes its proxy.", At: "SHOP5", MQSC: "DELETE SUB(STOCK)"},
	{At: "HUB", MQSC: proxies, Until: launcher.Count("SYSTEM.PROXY.", 1)},
}
