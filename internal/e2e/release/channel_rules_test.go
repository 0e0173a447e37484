package release_test

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

// The release stored MQ's three default rules in every store, and CHLAUTH only if it was ENABLED.
func TestAnUpgradedStoreKeepsItsSettingOfCHLAUTH(t *testing.T) {
	t.Parallel()
	for setting, script := range map[string]string{
		"DISABLED": "",
		"ENABLED":  "ALTER QMGR CHLAUTH(ENABLED)\nSET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('10.0.0.0/8')",
	} {
		b := released.startBroker(t, "QM1", brokertest.Options{MQSC: script})
		b.Stop()
		b.install(current)
		b.Start()
		b.MQSC("ALTER QMGR DESCR('another attribute')")
		b.Restart()
		if got, rules := b.MQSC("DISPLAY QMGR CHLAUTH")[0]["CHLAUTH"], b.MQSC("DISPLAY CHLAUTH(*)"); got != setting || len(rules) < 3 {
			t.Errorf("a store with CHLAUTH(%s) now has %s, and %v", setting, got, rules)
		}
		_, err := b.Outsider().Connect(t.Context(), sdk.ConnectOptions{})
		if refused := sdk.ReasonOf(err) == sdk.ReasonNotAuthorized; refused != (setting == "ENABLED") {
			t.Errorf("with CHLAUTH(%s), a client gets %v", setting, err)
		}
		findings := b.CLI("", "doctor", "--json").Stdout
		for _, words := range []string{"refuses members of mqm", "unreadable-rule"} {
			if strings.Contains(findings, words) != (setting == "ENABLED") {
				t.Errorf("with CHLAUTH(%s), doctor says of %q:\n%s", setting, words, findings)
			}
		}

		b.MQSC("SET CHLAUTH('*') TYPE(BLOCKUSER) ACTION(REMOVE)\nALTER QMGR CHLAUTH(ENABLED)")
		_, err = b.Outsider().Connect(t.Context(), sdk.ConnectOptions{})
		check(t, err)
	}
}
