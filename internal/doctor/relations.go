package doctor

import (
	"fmt"

	"github.com/graftmq/graftmq/internal/network/pubsub"
)

func (e *examination) checkRelations() {
	for _, r := range e.Relations {
		if r.State == pubsub.Active || r.Detail == "" {
			continue
		}
		role := map[pubsub.Kind]string{pubsub.Parent: "parent", pubsub.Child: "child", pubsub.Member: "member"}[r.Kind]
		e.report(Finding{
			Severity: Warning, Check: "proxies", Subject: r.Broker,
			Problem: fmt.Sprintf("Subscriptions are not being exchanged with the %s %s, so new subscribers miss publications: %s", role, r.Broker, r.Detail),
			Remedy:  "Mend that cause, and see that a channel can run in each direction. They then catch up by themselves.",
			Command: "DISPLAY PUBSUB ALL",
		})
	}
}
