package doctor

import (
	"fmt"
	"strings"

	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/prose"
)

// checkTransactions passes over those that are only on their way to a commit.
func (e *examination) checkTransactions() {
	for _, tx := range routing.Of(e.Broker).TransactionsInDoubt() {
		if tx.Problem == "" {
			continue
		}
		f, age := Finding{Check: "in-doubt", Subject: tx.ID, Command: "DISPLAY INDOUBT(" + tx.ID + ")"}, roughly(e.Now.Sub(tx.Since))
		if tx.Committed {
			f.Severity = Warning
			f.Problem = fmt.Sprintf("Transaction %s committed %s ago, and a point that it consumed from has yet to confirm that. %s", tx.ID, age, tx.Problem)
			f.Remedy = "Bring that broker back. If its store is lost for good, use RESOLVE INDOUBT with ACTION(FORGET). For the details:"
		} else {
			f.Severity = Critical
			f.Problem = fmt.Sprintf("Transaction %s has held %s of %s in doubt for %s, since its outcome is known only at %s",
				tx.ID, prose.Count(tx.Messages, "message"), strings.Join(tx.Queues, ", "), age, tx.Problem)
			f.Remedy = "Bring that broker back. If its store is lost for good, find out whether the transaction took effect, and use RESOLVE INDOUBT with ACTION(COMMIT) or ACTION(BACKOUT). For the details:"
		}
		e.report(f)
	}
}
