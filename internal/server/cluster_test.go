package server

import (
	"fmt"
	"strings"
	"testing"
)

func TestEtcdLeavesLoopbackOnlyUnderTLS(t *testing.T) {
	for settings, want := range map[string]string{
		"cluster.listen=localhost:1":                              "<nil>",
		"cluster.listen=192.0.2.1:1":                              "set network.tls.ca",
		"cluster.listen=192.0.2.1:1 network.tls.ca=ca":            "<nil>",
		"cluster.listen=:1 cluster.advertise=fr1:1":               "set network.tls.ca",
		"cluster.listen=0.0.0.0:1 network.tls.ca=ca":              "cluster.advertise",
		"cluster.etcd.endpoints=e cluster.etcd.tls.ca=absent.pem": "absent.pem",
	} {
		s := &Server{config: settingsOf(t, strings.Fields(settings)...)}
		if got := fmt.Sprint(s.checkRepository()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}
