package cli

import (
	"strings"
	"testing"
)

func TestAPasswordThatLeavesTheMachineUnencryptedGetsAWarning(t *testing.T) {
	for variables, warns := range map[string]bool{
		"GRAFTMQ_USER=app GRAFTMQ_SERVER=127.0.0.1:1,[::1]:1,localhost:1": false,
		"GRAFTMQ_USER=app GRAFTMQ_SERVER=127.0.0.1:1,192.0.2.1:1":         true,
		"GRAFTMQ_USER=app GRAFTMQ_SERVER=mq.example:1":                    true,
		"GRAFTMQ_USER=app GRAFTMQ_SERVER=mq.example:1 GRAFTMQ_TLS=true":   false,
		"GRAFTMQ_SERVER=mq.example:1":                                     false,
	} {
		var stderr strings.Builder
		a := &app{Process: Process{Stderr: &stderr, Environment: strings.Fields("GRAFTMQ_PASSWORD=secret " + variables)}}
		if _, err := a.clientOptions(); err != nil || strings.Contains(stderr.String(), "unencrypted") != warns {
			t.Errorf("%s: %v, %q", variables, err, stderr.String())
		}
	}
}
