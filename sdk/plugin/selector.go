package plugin

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/filters"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/spans"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// queriesPerWorker is how many queries repay the waking of another thread.
const queriesPerWorker = 64

type selectorService struct {
	pb.UnimplementedSelectorServer
	create   func(sdk.Environment) (sdk.Selector, error)
	progress *atomic.Uint64

	selector sdk.Selector
	log      *slog.Logger
	tracer   *spans.Tracer
	// scratch compiles what no stream keeps.
	scratch *filters.Table
}

func (s *selectorService) register(server *grpc.Server) { pb.RegisterSelectorServer(server, s) }

func (s *selectorService) start(env sdk.Environment, tracer *spans.Tracer) (err error) {
	s.selector, err = s.create(env)
	s.log, s.tracer, s.scratch = env.Log, tracer, filters.NewTable(s.selector, env.Log, nil)
	return err
}

func (s *selectorService) stop() error { return nil }

func (s *selectorService) Check(_ context.Context, request *pb.CheckRequest) (*pb.Compilation, error) {
	_, needsBody, refusal := s.scratch.Compile(request.Text)
	return compilation(needsBody, refusal), nil
}

func (s *selectorService) Explain(_ context.Context, request *pb.ExplainRequest) (*pb.ExplainResponse, error) {
	return &pb.ExplainResponse{Why: s.scratch.Explain(request.Text, wire.MessageFromProto(request.Message))}, nil
}

func (s *selectorService) Match(stream pb.Selector_MatchServer) error {
	table := filters.NewTable(s.selector, s.log, s.tracer)
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		response := &pb.MatchResponse{}
		for _, each := range request.Add {
			filter, needsBody, refusal := table.Compile(each.Text)
			if refusal == nil {
				table.Add(sdk.SetID(each.Set), sdk.FilterID(each.Id), filter)
			}
			response.Added = append(response.Added, compilation(needsBody, refusal))
			s.progress.Add(1)
		}
		for _, each := range request.Remove {
			table.Remove(sdk.SetID(each.Set), sdk.FilterID(each.Id))
		}
		response.Verdicts, response.FilterCount = s.judgeAll(table, request.Queries), uint64(table.Len())
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

// judgeAll shares a large batch among the processors, since all of a broker's publishers use one stream.
func (s *selectorService) judgeAll(table *filters.Table, queries []*pb.Query) []*pb.Verdict {
	verdicts := make([]*pb.Verdict, len(queries))
	workers := max(1, min(len(queries)/queriesPerWorker, runtime.GOMAXPROCS(0)))
	share := func(worker int) {
		from, to := worker*len(queries)/workers, (worker+1)*len(queries)/workers
		s.judge(table, queries[from:to], verdicts[from:to])
	}
	var others sync.WaitGroup
	for worker := 1; worker < workers; worker++ {
		others.Go(func() { share(worker) })
	}
	share(0)
	others.Wait()
	return verdicts
}

func (s *selectorService) judge(table *filters.Table, queries []*pb.Query, into []*pb.Verdict) {
	messages, answers := make([]sdk.Message, len(queries)), make([]pb.Verdict, len(queries))
	var sets []sdk.SetID
	var verdict sdk.Verdict
	for i, query := range queries {
		wire.FillMessage(&messages[i], query.Message)
		sets, verdict.Matched, verdict.Failed = sets[:0], verdict.Matched[:0], verdict.Failed[:0]
		for _, set := range query.Sets {
			sets = append(sets, sdk.SetID(set))
		}
		table.Match(sdk.Query{Message: &messages[i], Sets: sets}, &verdict)
		s.progress.Add(1)

		answer := &answers[i]
		answer.Matched = make([]uint64, len(verdict.Matched))
		for j, id := range verdict.Matched {
			answer.Matched[j] = uint64(id)
		}
		for _, failure := range verdict.Failed {
			answer.Failed = append(answer.Failed, &pb.FilterFailure{Id: uint64(failure.Filter), Cause: failure.Cause})
		}
		into[i] = answer
	}
}

func compilation(needsBody bool, refusal *sdk.SyntaxError) *pb.Compilation {
	if refusal != nil {
		return &pb.Compilation{Error: &pb.SyntaxError{Column: uint32(max(refusal.Column, 0)), Problem: refusal.Problem}}
	}
	return &pb.Compilation{NeedsBody: needsBody}
}
