package plugintest_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugin"
	"github.com/graftmq/graftmq/sdk/plugintest"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "careless") {
		var keepOpen *os.File
		os.Stdin, keepOpen, _ = os.Pipe()
		defer keepOpen.Close()
		plugin.ServeSelector(func(sdk.Environment) (sdk.Selector, error) { return nil, nil })
	}
	m.Run()
}

func TestCarelessPluginFails(t *testing.T) {
	var got []string
	for _, check := range plugintest.ProcessChecks(host.Command{Path: os.Args[0], Args: []string{"careless"}}, nil) {
		got = append(got, fmt.Sprintf("%.20v", check.Run(t.Context()).Err))
	}
	if want := []string{"<nil>", "it started with no_s", "it still ran 5s afte"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
