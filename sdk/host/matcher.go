package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

// errNonsense is wrapped by the error for an answer that breaks the plugin's contract.
var errNonsense = errors.New("the plugin answered nonsense")

// A Filter is a selector's text with its place in a [Matcher].
type Filter struct {
	Set  sdk.SetID
	ID   sdk.FilterID
	Text string
}

// A Matcher is one life of a selector plugin. It starts with no filters, and checks every answer against
// those that it has been given. It is safe for concurrent use.
type Matcher struct {
	backend selectorBackend

	// mu is held for reading throughout a Match, so that answers are judged by the filters that gave them.
	mu      sync.RWMutex
	filters map[sdk.FilterID]heldFilter
	sets    map[sdk.SetID]*heldSet
}

// A selectorBackend is a selector in this process or another. Its answers are not yet checked.
type selectorBackend interface {
	check(ctx context.Context, text string) (*sdk.SyntaxError, error)
	update(ctx context.Context, add, remove []Filter) ([]compiled, error)
	match(ctx context.Context, queries []sdk.Query, needsBody func(sdk.Query) bool) ([]sdk.Verdict, error)
	explain(ctx context.Context, text string, m *sdk.Message) (string, error)
}

type compiled struct {
	needsBody bool
	refusal   *sdk.SyntaxError
}

type heldFilter struct {
	set sdk.SetID
	compiled
}

type heldSet struct {
	filters, bodyReaders int
	// refused are the filters whose text did not compile. They fail on every message.
	refused []sdk.FilterFailure
}

// Link returns a Matcher that runs selector in this process.
func Link(selector sdk.Selector, log *slog.Logger) *Matcher {
	return Tracing{}.Selector(selector, log)
}

func newMatcher(backend selectorBackend) *Matcher {
	return &Matcher{backend: backend, filters: map[sdk.FilterID]heldFilter{}, sets: map[sdk.SetID]*heldSet{}}
}

// Check compiles text and discards the filter. Bad text gives a [*sdk.SyntaxError].
func (m *Matcher) Check(ctx context.Context, text string) error {
	refusal, err := m.backend.check(ctx, text)
	if refusal != nil {
		return refusal
	}
	return err
}

// Explain says why text does not match message, or returns "" if the plugin cannot say.
func (m *Matcher) Explain(ctx context.Context, text string, message *sdk.Message) (string, error) {
	return m.backend.explain(ctx, text, message)
}

// Update adds and removes filters. It returns those whose text the plugin refused, which fail on every
// message until they are removed. After an error the Matcher is of no further use.
func (m *Matcher) Update(ctx context.Context, add, remove []Filter) (refused []sdk.FilterFailure, err error) {
	// Small steps let matching go on while many filters compile.
	const step = 64
	for some := range slices.Chunk(remove, step*step) {
		if err := m.remove(ctx, some); err != nil {
			return nil, err
		}
	}
	for some := range slices.Chunk(add, step) {
		if refused, err = m.add(ctx, some, refused); err != nil {
			return nil, err
		}
	}
	return refused, nil
}

func (m *Matcher) add(ctx context.Context, filters []Filter, refused []sdk.FilterFailure) ([]sdk.FilterFailure, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	outcomes, err := m.backend.update(ctx, filters, nil)
	if err != nil {
		return nil, err
	}
	for i, filter := range filters {
		set := m.sets[filter.Set]
		if set == nil {
			set = &heldSet{}
			m.sets[filter.Set] = set
		}
		m.filters[filter.ID] = heldFilter{filter.Set, outcomes[i]}
		set.filters++
		if outcomes[i].needsBody {
			set.bodyReaders++
		}
		if refusal := outcomes[i].refusal; refusal != nil {
			failure := sdk.FilterFailure{Filter: filter.ID, Cause: "the selector no longer compiles: " + refusal.Error()}
			set.refused = append(set.refused, failure)
			refused = append(refused, failure)
		}
	}
	return refused, nil
}

func (m *Matcher) remove(ctx context.Context, filters []Filter) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var inPlugin []Filter
	for _, filter := range filters {
		held, ok := m.filters[filter.ID]
		if !ok {
			continue
		}
		delete(m.filters, filter.ID)
		set := m.sets[held.set]
		if set.filters--; set.filters == 0 {
			delete(m.sets, held.set)
		}
		if held.needsBody {
			set.bodyReaders--
		}
		if held.refusal == nil {
			inPlugin = append(inPlugin, Filter{Set: held.set, ID: filter.ID})
		} else {
			set.refused = slices.DeleteFunc(set.refused, func(f sdk.FilterFailure) bool { return f.Filter == filter.ID })
		}
	}
	_, err := m.backend.update(ctx, nil, inPlugin)
	return err
}

// Match returns one verdict for each query.
func (m *Matcher) Match(ctx context.Context, queries []sdk.Query) ([]sdk.Verdict, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	verdicts, err := m.backend.match(ctx, queries, m.needsBody)
	if err != nil {
		return nil, err
	}
	for i, query := range queries {
		verdict := &verdicts[i]
		if err := m.verify(query, verdict); err != nil {
			return nil, err
		}
		for _, id := range query.Sets {
			if set := m.sets[id]; set != nil {
				verdict.Failed = append(verdict.Failed, set.refused...)
			}
		}
	}
	return verdicts, nil
}

func (m *Matcher) needsBody(query sdk.Query) bool {
	return slices.ContainsFunc(query.Sets, func(id sdk.SetID) bool {
		set := m.sets[id]
		return set != nil && set.bodyReaders > 0
	})
}

// verify refuses a verdict that names a filter which was not asked, or names one twice.
func (m *Matcher) verify(query sdk.Query, verdict *sdk.Verdict) error {
	named := append(make([]sdk.FilterID, 0, 32), verdict.Matched...)
	for _, failure := range verdict.Failed {
		named = append(named, failure.Filter)
	}
	slices.Sort(named)
	for i, id := range named {
		held, ok := m.filters[id]
		if !ok || held.refusal != nil || !slices.Contains(query.Sets, held.set) {
			return fmt.Errorf("%w: a verdict names filter %d, which is in none of the sets asked for", errNonsense, id)
		}
		if i > 0 && named[i-1] == id {
			return fmt.Errorf("%w: a verdict names filter %d twice", errNonsense, id)
		}
	}
	return nil
}
