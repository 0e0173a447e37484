// Package partition joins a broker to the other points of its partitioned queues. It tells the routing table where they are
// and how they are doing, so that the table can choose among them. It also serves remote gets and gathering, and commits
// the transactions that consume from them.
package partition

import (
	"context"
	"sync"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

type service struct {
	node      *network.Node
	views     *cluster.Views
	consumers sync.WaitGroup
	// life ends when the node closes.
	life context.Context
	// unresolved is raised when a transaction may need resolving in the background.
	unresolved wake.Signal

	mu sync.Mutex
	// reports has the last answer, or failure, of each broker that is being watched.
	reports map[string]report
	// running has the transactions that this broker is coordinating now.
	running map[string]bool
}

// Attach serves partitioned queues for as long as node runs. Call it before the node starts.
func Attach(node *network.Node, views *cluster.Views) {
	life, stop := context.WithCancel(context.Background())
	s := &service{node: node, views: views, life: life, unresolved: wake.New(), reports: map[string]report{}, running: map[string]bool{}}
	statusCall.Handle(node, s.answerStatus)
	getStream.Handle(node, s.serveGet)
	resolveCall.Handle(node, s.answerResolve)
	inquireCall.Handle(node, s.answerInquiry)
	s.publish(views.View())
	node.Table().SetFetcher(s.fetch)
	node.Go(func(ctx context.Context) {
		s.watch(ctx)
		s.mu.Lock()
		stop()
		s.mu.Unlock()
		s.consumers.Wait()
	})
	node.Go(s.resolveInDoubt)
}

func (s *service) fetch(get *routing.RemoteGet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.life.Done():
		get.Opened(s.errStopping())
		get.Finish()
	default:
		s.consumers.Go(newRemoteConsumer(s, get).run)
	}
}

func (s *service) errStopping() error {
	return sdk.Errorf(sdk.ReasonBrokerStopping, "broker %s is shutting down", s.node.Name())
}
