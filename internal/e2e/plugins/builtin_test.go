package plugins_test

import (
	"os"
	"testing"

	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugintest"
	"github.com/graftmq/graftmq/sdk/selectortest"
)

func TestBuiltinSelectorsConform(t *testing.T) {
	t.Parallel()
	gala := sdk.Message{Body: []byte(`{"price":12}`), Properties: map[string]any{"kind": "Gala", "crates": int64(5)}}
	for name, samples := range map[string][]selectortest.Sample{
		"sql92": {
			{Selector: "kind IN ('Gala', 'Fuji') AND crates > 3", Message: gala, Want: selectortest.Match},
			{Selector: "kind LIKE 'F%' OR crates = 6", Message: gala, Want: selectortest.NoMatch},
			{Selector: "kind =", Want: selectortest.Refusal},
		},
		"cel": {
			{Selector: `body.price > 10 && props.kind == "Gala"`, Message: gala, Want: selectortest.Match},
			{Selector: `Root.JSON.Data.price > 20`, Message: gala, Want: selectortest.NoMatch},
			{Selector: "body.price >", Want: selectortest.Refusal},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Run("linked", func(t *testing.T) { selectortest.Run(t, server.Builtins().Selectors[name], nil, samples) })
			t.Run("process", func(t *testing.T) {
				command := host.Command{Path: os.Args[0], Args: []string{"--serve-plugin", "selector", name}}
				conformance.Test(t, append(plugintest.ProcessChecks(command, nil), selectortest.ProcessChecks(command, nil, samples)...))
			})
		})
	}
}
