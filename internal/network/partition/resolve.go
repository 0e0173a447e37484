package partition

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/sdk"
)

// resolveEvery is how often a broker tries to resolve the transactions that are in doubt.
const resolveEvery = time.Second

const (
	// resolveCall tells a point how a transaction ended. The answer says that it has that on disk.
	resolveCall network.Call[transactionRequest, struct{}] = "points.resolve"
	// inquireCall asks the coordinator.
	inquireCall network.Call[transactionRequest, verdict] = "points.inquire"
)

type transactionRequest struct {
	ID string `json:"ID"`
	// To is the id of the broker that took part. One that has replaced it knows nothing of the transaction, which must not
	// pass for an answer.
	To string `json:"To"`
	// Commit is for resolveCall.
	Commit bool `json:"Commit,omitempty"`
}

type verdict string

const (
	undecided verdict = "undecided"
	committed verdict = "committed"
	backedOut verdict = "backed out"
)

func (s *service) setRunning(id string, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if running {
		s.running[id] = true
	} else {
		delete(s.running, id)
	}
}

func (s *service) isRunning(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running[id]
}

func callParty[Reply any](ctx context.Context, s *service, call network.Call[transactionRequest, Reply], to routing.Party, request transactionRequest) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	request.To = to.ID
	reply, err := call.Do(ctx, s.node, network.Target{Broker: to.Name}, request)
	if err != nil && ctx.Err() != nil {
		err = errNoAnswer
	}
	return reply, err
}

func (s *service) tell(ctx context.Context, point routing.Party, id string, commit bool) error {
	_, err := callParty(ctx, s, resolveCall, point, transactionRequest{ID: id, Commit: commit})
	return err
}

func (s *service) checkRequest(request transactionRequest) error {
	switch {
	case !transactionID.MatchString(request.ID):
		return sdk.Errorf(sdk.ReasonOptionsError, "%.60q is no transaction id", request.ID)
	case request.To != s.node.ID():
		return sdk.Errorf(sdk.ReasonWrongBroker, "broker %s has another store than the one that took part in the transaction", s.node.Name())
	}
	return nil
}

func (s *service) answerResolve(ctx context.Context, from network.Peer, request transactionRequest) (struct{}, error) {
	if err := s.checkRequest(request); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, s.node.Table().ResolvePrepared(ctx, request.ID, partyOf(from), request.Commit)
}

func (s *service) answerInquiry(ctx context.Context, _ network.Peer, request transactionRequest) (verdict, error) {
	// A transaction runs from before any point hears of it until after its decision is recorded.
	if err := s.checkRequest(request); err != nil || s.isRunning(request.ID) {
		return undecided, err
	}
	commit, err := s.node.Table().Decided(ctx, request.ID)
	if commit {
		return committed, err
	}
	return backedOut, err
}

// resolveInDoubt has a point ask about what it has prepared, and a coordinator repeat its decisions, for as long as that takes.
// It sleeps while nothing is in doubt.
func (s *service) resolveInDoubt(ctx context.Context) {
	// Most transactions resolve by themselves at once, so each is left alone until it is seen for the second time.
	var seen map[string]bool
	for {
		all := s.node.Table().TransactionsInDoubt()
		due := slices.DeleteFunc(slices.Clone(all), func(tx routing.InDoubt) bool { return seen != nil && !seen[tx.ID] || s.isRunning(tx.ID) })
		s.resolveAll(ctx, due)
		seen = map[string]bool{}
		for _, tx := range all {
			seen[tx.ID] = true
		}
		if len(all) == 0 {
			select {
			case <-s.unresolved:
			case <-ctx.Done():
			}
		}
		select {
		case <-time.After(resolveEvery):
		case <-ctx.Done():
			return
		}
	}
}

// resolveAll goes to all the brokers at once, so that one that is silent delays no other's transactions.
func (s *service) resolveAll(ctx context.Context, due []routing.InDoubt) {
	byParty := map[routing.Party][]routing.InDoubt{}
	for _, tx := range due {
		for _, party := range tx.Awaits {
			byParty[party] = append(byParty[party], tx)
		}
	}
	parties := slices.Collect(maps.Keys(byParty))
	failures := inParallel(parties, func(party routing.Party) map[string]error { return s.resolveWith(ctx, party, byParty[party]) })
	if ctx.Err() != nil {
		return
	}
	for _, tx := range due {
		var problems []string
		for _, party := range tx.Awaits {
			if err := failures[slices.Index(parties, party)][tx.ID]; err != nil {
				problems = append(problems, fmt.Sprintf("%s: %.300s", party.Name, detailOf(err)))
			}
		}
		problem := strings.Join(problems, "; ")
		if s.node.Table().NoteProblem(tx, problem); problem != "" && tx.Problem == "" {
			s.node.Log().Warn("a transaction is in doubt until another broker answers", "transaction", tx.ID, "cause", problem, "command", "DISPLAY INDOUBT("+tx.ID+")")
		}
	}
}

// resolveWith returns the failures by transaction. It does not call again a broker that is out of reach.
func (s *service) resolveWith(ctx context.Context, party routing.Party, due []routing.InDoubt) map[string]error {
	failures := map[string]error{}
	var err error
	for _, tx := range due {
		switch {
		case unreachable(err):
		case tx.Committed:
			err = s.repeatDecision(ctx, tx.ID, party)
		default:
			err = s.inquire(ctx, tx.ID, party)
		}
		failures[tx.ID] = err
	}
	return failures
}

func (s *service) repeatDecision(ctx context.Context, id string, point routing.Party) error {
	commit, err := s.node.Table().Decided(ctx, id)
	if err != nil || !commit {
		return err
	}
	if err = s.tell(ctx, point, id, true); err == nil {
		s.node.Table().Confirmed(id, point)
	}
	return err
}

func (s *service) inquire(ctx context.Context, id string, coordinator routing.Party) error {
	outcome, err := callParty(ctx, s, inquireCall, coordinator, transactionRequest{ID: id})
	if err != nil || outcome != committed && outcome != backedOut {
		return err
	}
	return s.node.Table().ResolvePrepared(ctx, id, coordinator, outcome == committed)
}
