package plugins

import (
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// pinPorts replaces port 0 in a transport's settings with the ports that it got, so that it comes back where
// its clients expect it. The addresses follow the settings: "listen", then other keys that end in "listen",
// by name.
func pinPorts(settings sdk.Settings, addresses []string) {
	keys := []string{"listen"}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if key != "listen" && strings.HasSuffix(key, "listen") {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if settings[key] == "" {
			continue
		}
		wanted := strings.Split(settings[key], ",")
		for i := 0; i < len(wanted) && len(addresses) > 0; i, addresses = i+1, addresses[1:] {
			_, port, err := net.SplitHostPort(addresses[0])
			if prefix, free := strings.CutSuffix(strings.TrimSpace(wanted[i]), ":0"); free && err == nil {
				wanted[i] = prefix + ":" + port
			}
		}
		settings[key] = strings.Join(wanted, ",")
	}
}

func sameHosts(a, b []string) bool {
	return slices.EqualFunc(a, b, func(a, b string) bool {
		hostA, _, _ := net.SplitHostPort(a)
		hostB, _, _ := net.SplitHostPort(b)
		return hostA == hostB
	})
}
