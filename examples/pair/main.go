// Pair starts an active and a standby instance of one broker, kills each in turn, and shows that nothing is lost.
// It needs a PostgreSQL database, in which it makes the schema graftmq_example.
//
//	export GRAFTMQ_STORAGE_POSTGRES_URL=postgres://graftmq:PASSWORD@localhost/graftmq
//	go run ./examples/pair
package main

import (
	"embed"
	"errors"
	"fmt"
	"os"

	"github.com/graftmq/graftmq/examples/internal/launcher"
)

//go:embed *.mqsc
var scripts embed.FS

// urlVariable is inherited by both instances, which keeps the password off their command lines.
const urlVariable = "GRAFTMQ_STORAGE_POSTGRES_URL"

var (
	settings = []string{"storage.plugin=postgres", "storage.postgres.schema=graftmq_example"}
	east     = launcher.Broker{Name: "ORDERS", Instance: "east", Offset: 121, Settings: settings}
	west     = launcher.Broker{Name: "ORDERS", Instance: "west", Offset: 122, Settings: settings, Standby: true}
)

func main() {
	launcher.Main(func() (launcher.Example, error) {
		if os.Getenv(urlVariable) == "" {
			return launcher.Example{}, errors.New("set " + urlVariable + " to a PostgreSQL database; docs/high-availability.md says how to make one")
		}
		return launcher.Example{Scripts: scripts, Brokers: []launcher.Broker{east, west}, Tour: tour}, nil
	})
}

// both is the address list of a client that need not know which instance is active.
const both = "east,west"

func tour(r *launcher.Run) error {
	err := r.Show(
		launcher.Step{Say: "Clients name both instances. Only east listens.", At: both, Args: []string{"put", "INCOMING", "order 1"}},
		launcher.Step{At: both, Args: []string{"pub", "orders/new", "order 1", "--persistent"}},
	)
	if err == nil {
		err = failOver(r, east, west)
	}
	if err == nil {
		err = r.Show(
			launcher.Step{Say: "The same command now reaches west.", At: both, Args: []string{"put", "INCOMING", "order 2"}},
			launcher.Step{Say: "The durable subscription has what east accepted.", At: both, Args: []string{"sub", "--durable", "BILLING", "--count", "1"}},
		)
	}
	if err == nil {
		err = failOver(r, west, east)
	}
	if err != nil {
		return err
	}
	return r.Show(launcher.Step{Say: "Back on east, the queue has both orders.", At: both, Args: []string{"get", "INCOMING", "--count", "2"}})
}

// failOver kills the active instance, and starts it again once the other has taken over.
func failOver(r *launcher.Run, active, standby launcher.Broker) error {
	fmt.Println()
	r.Kill(active.Instance)
	if err := r.AwaitReady(standby.Instance); err != nil {
		return err
	}
	active.Standby = true
	return r.Start(active)
}
