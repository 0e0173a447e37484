package partition

import (
	"context"
	"regexp"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/sdk"
)

// A participant is a session at a point, whose consumer's broker coordinates its transactions.
type participant struct {
	*broker.Session
	service     *service
	coordinator routing.Party
}

func partyOf(peer network.Peer) routing.Party { return routing.Party{Name: peer.Name, ID: peer.ID} }

func (s *service) self() routing.Party { return routing.Party{Name: s.node.Name(), ID: s.node.ID()} }

var transactionID = regexp.MustCompile(`^[A-Z0-9]{1,48}$`)

// Commit is only the first phase: it prepares the settlements, for the transaction whose id is tx.Publisher. It comes by
// the session, and not by a call, so a peer can prepare only what it holds, and only while it does.
func (p participant) Commit(_ context.Context, tx sdk.Transaction, done func([]sdk.Result, error)) {
	answer := func(err error) {
		if done != nil {
			done(nil, err)
		}
	}
	if len(tx.Sends)+len(tx.State) > 0 || !transactionID.MatchString(tx.Publisher) {
		answer(errOnlyGets)
		return
	}
	p.service.node.Table().Prepare(p.Session, tx.Publisher, p.coordinator, tx.Settlements, answer)
	p.service.unresolved.Raise()
}
