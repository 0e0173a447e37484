package core

import (
	"context"
	"slices"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// An inquiry is what a batch asks of one engine.
type inquiry struct {
	name    string
	engine  sdk.Engine
	queries []sdk.Query
	askers  []*publication
}

// match asks the selector engines about the publications that have no verdicts yet, in one call to each.
// It runs without the broker's lock.
func (s *Session) match(ctx context.Context, pending []publication) {
	b := s.broker
	// Read before the tree: a filter that this does not cover is one that admission will notice.
	lastFilter := sdk.FilterID(b.lastFilter.Load())
	var inquiries []*inquiry
	for i := range pending {
		p := &pending[i]
		if p.matched || p.err != nil {
			continue
		}
		p.matched, p.lastFilter, p.verdicts = true, lastFilter, nil
		for _, a := range b.currentAudiences(p.target) {
			for _, set := range a.filterSets() {
				inquiries = addQuery(inquiries, set, p, len(pending)-i)
			}
		}
	}
	for _, q := range inquiries {
		start := time.Now()
		verdicts, err := q.engine.Match(ctx, q.queries)
		b.options.Timer.Selected(q.name, time.Since(start))
		for _, verdict := range verdicts {
			slices.Sort(verdict.Matched) // so that who gets a queue's last place does not depend on the engine
		}
		for i, p := range q.askers {
			switch {
			case err != nil:
				p.err = selectionUnavailable(err)
			case p.verdicts == nil:
				p.verdicts = verdicts[i : i+1 : i+1]
			default:
				p.verdicts = append(p.verdicts, verdicts[i])
			}
		}
	}
}

// addQuery is told how many publications may still have queries, p included.
func addQuery(inquiries []*inquiry, set *filterSet, p *publication, left int) []*inquiry {
	i := slices.IndexFunc(inquiries, func(q *inquiry) bool { return q.name == set.engineName })
	if i < 0 {
		i, inquiries = len(inquiries), append(inquiries, &inquiry{
			name: set.engineName, engine: set.engine, queries: make([]sdk.Query, 0, left), askers: make([]*publication, 0, left),
		})
	}
	q := inquiries[i]
	if last := len(q.askers) - 1; last >= 0 && q.askers[last] == p {
		q.queries[last].Sets = append(q.queries[last].Sets, set.id[0])
	} else {
		q.queries, q.askers = append(q.queries, sdk.Query{Message: p.content, Sets: set.id[:]}), append(q.askers, p)
	}
	return inquiries
}

func selectionUnavailable(cause error) error {
	if sdk.ReasonOf(cause) == sdk.ReasonSelectionUnavailable {
		return cause
	}
	return sdk.Errorf(sdk.ReasonSelectionUnavailable, "a selector engine gave no answer: %v", cause)
}
