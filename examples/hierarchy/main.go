// Hierarchy starts a parent and two children, follows a publication from one child to the other, and then one that
// is made while the parent is dead.
//
//	go run ./examples/hierarchy
package main

import (
	"embed"

	"github.com/graftmq/graftmq/examples/internal/launcher"
)

//go:embed *.mqsc
var scripts embed.FS

var parent = launcher.Broker{Name: "HQ", Offset: 111}

func main() {
	launcher.Main(func() (launcher.Example, error) {
		brokers := []launcher.Broker{parent, {Name: "NORTH", Offset: 112}, {Name: "SOUTH", Offset: 113}}
		return launcher.Example{Scripts: scripts, Brokers: brokers, Tour: tour}, nil
	})
}

const proxies = "DISPLAY SUB(*) SUBTYPE(PROXY) DESTQMGR"

var read = []string{"sub", "--durable", "WEATHER", "--count", "1", "--wait", "30s", "--json"}

func tour(r *launcher.Run) error {
	err := r.Show(
		launcher.Step{Say: "NORTH and SOUTH join HQ.", At: "HQ", MQSC: "DISPLAY PUBSUB STATUS", Until: launcher.Count("STATUS(ACTIVE)", 3)},
		launcher.Step{Say: "SOUTH subscribes.", At: "SOUTH", MQSC: "DEFINE SUB(WEATHER) TOPICSTR('weather/#') REPLACE"},
		launcher.Step{Say: "Its proxy passes up to HQ, and HQ's down to NORTH.", At: "HQ", MQSC: proxies, Until: launcher.Count("SYSTEM.PROXY.SOUTH", 1)},
		launcher.Step{At: "NORTH", MQSC: proxies, Until: launcher.Count("SYSTEM.PROXY.HQ", 1)},
		launcher.Step{Say: "A publication at NORTH goes the other way, and keeps its origin.", At: "NORTH", Args: []string{"pub", "weather/leeds", "rain", "--persistent"}},
		launcher.Step{At: "SOUTH", Args: read},
	)
	if err != nil {
		return err
	}

	r.Kill("HQ")
	err = r.Show(
		launcher.Step{Say: "With HQ dead, NORTH still takes publications.", At: "NORTH", Args: []string{"pub", "weather/leeds", "snow", "--persistent"}},
		launcher.Step{Say: "And says where they wait.", At: "NORTH", Args: []string{"explain", "weather/leeds"}, Until: launcher.Count("is RETRYING", 1)},
	)
	if err != nil {
		return err
	}
	if err := r.Start(parent); err != nil {
		return err
	}
	return r.Show(launcher.Step{Say: "They go on when it is back.", At: "SOUTH", Args: read})
}
