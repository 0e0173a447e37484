package host

import (
	"context"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

type remoteSelector struct {
	process *Process
	client  pb.SelectorClient
	stream  *matchStream
}

func newRemoteSelector(p *Process) *remoteSelector {
	client := pb.NewSelectorClient(p.conn)
	return &remoteSelector{process: p, client: client, stream: newMatchStream(p, client)}
}

// bounded limits a single call, which the watchdog would miss while the stream makes progress.
func (s *remoteSelector) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := s.process.limits.selector
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the plugin did not answer within %v", limit))
}

func (s *remoteSelector) check(ctx context.Context, text string) (*sdk.SyntaxError, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	response, err := s.client.Check(ctx, &pb.CheckRequest{Text: text})
	if err != nil {
		return nil, s.process.callError(ctx, err)
	}
	return compiledFromProto(response).refusal, nil
}

func (s *remoteSelector) explain(ctx context.Context, text string, m *sdk.Message) (string, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	response, err := s.client.Explain(ctx, &pb.ExplainRequest{Text: text, Message: wire.MessageToProto(m)})
	if err != nil && !unimplemented(err) {
		return "", s.process.callError(ctx, err)
	}
	return response.GetWhy(), nil
}

func (s *remoteSelector) update(ctx context.Context, add, remove []Filter) ([]compiled, error) {
	call := &matchCall{add: filtersToProto(add), remove: filtersToProto(remove)}
	if err := s.stream.do(ctx, call); err != nil {
		return nil, err
	}
	outcomes := make([]compiled, len(add))
	for i, each := range call.added {
		outcomes[i] = compiledFromProto(each)
	}
	return outcomes, nil
}

func (s *remoteSelector) match(ctx context.Context, queries []sdk.Query, needsBody func(sdk.Query) bool) ([]sdk.Verdict, error) {
	calls := queriesToCalls(queries, needsBody)
	if err := s.stream.do(ctx, calls...); err != nil {
		return nil, err
	}
	verdicts := make([]sdk.Verdict, 0, len(queries))
	for _, call := range calls {
		for _, verdict := range call.verdicts {
			verdicts = append(verdicts, verdictFromProto(verdict))
		}
	}
	return verdicts, nil
}

// queriesToCalls divides queries so that no request is much larger than its largest message.
func queriesToCalls(queries []sdk.Query, needsBody func(sdk.Query) bool) (calls []*matchCall) {
	messages, converted := make([]pb.Message, len(queries)), make([]pb.Query, len(queries))
	sets := make([]uint64, 0, len(queries))
	var call *matchCall
	for i, query := range queries {
		if call == nil || call.bytes >= requestBytes {
			call = &matchCall{queries: make([]*pb.Query, 0, len(queries)-i)}
			calls = append(calls, call)
		}
		wire.FillProto(&messages[i], query.Message)
		if !needsBody(query) {
			messages[i].Body = nil
		}
		first := len(sets)
		for _, set := range query.Sets {
			sets = append(sets, uint64(set))
		}
		converted[i].Message, converted[i].Sets = &messages[i], sets[first:]
		call.queries = append(call.queries, &converted[i])
		call.bytes += messages[i].SizeVT()
	}
	return calls
}

func filtersToProto(filters []Filter) []*pb.Filter {
	converted := make([]*pb.Filter, len(filters))
	for i, filter := range filters {
		converted[i] = &pb.Filter{Set: uint64(filter.Set), Id: uint64(filter.ID), Text: filter.Text}
	}
	return converted
}

func compiledFromProto(p *pb.Compilation) compiled {
	if p.Error != nil {
		return compiled{refusal: &sdk.SyntaxError{Column: int(p.Error.Column), Problem: p.Error.Problem}}
	}
	return compiled{needsBody: p.NeedsBody}
}

func verdictFromProto(p *pb.Verdict) (v sdk.Verdict) {
	if len(p.Matched) > 0 {
		v.Matched = make([]sdk.FilterID, len(p.Matched))
		for i, id := range p.Matched {
			v.Matched[i] = sdk.FilterID(id)
		}
	}
	for _, failure := range p.Failed {
		v.Failed = append(v.Failed, sdk.FilterFailure{Filter: sdk.FilterID(failure.Id), Cause: failure.Cause})
	}
	return v
}
