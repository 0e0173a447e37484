// Package cel is the extended selector engine: the Common Expression Language over a message's body,
// properties, topic and headers. It also takes SQL-style text, which it translates to CEL.
package cel

import (
	"errors"
	"flag"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/index"
	"github.com/graftmq/graftmq/selectors/internal/sql"
)

// New returns the engine. Its settings are cost_limit and max_body_bytes.
func New(env sdk.Environment) (sdk.Selector, error) {
	e := new(engine)
	err := env.Settings.Parse(func(flags *flag.FlagSet) {
		flags.IntVar(&e.costLimit, "cost_limit", 1_000_000, "the most work that one filter may do on one message")
		flags.IntVar(&e.maxBodyBytes, "max_body_bytes", 4<<20, "the largest body that filters may read")
	})
	if err != nil {
		return nil, err
	}
	if e.costLimit < 1 || e.maxBodyBytes < 1 {
		return nil, errors.New(`the settings "cost_limit" and "max_body_bytes" must be at least 1`)
	}
	if e.env, err = newEnv(); err != nil {
		return nil, fmt.Errorf("set up CEL: %w", err)
	}
	return e, nil
}

type engine struct {
	env          *cel.Env
	costLimit    int
	maxBodyBytes int
	// views hands a goroutine the view that it last used. A parsed body thus carries over to the next
	// filter or set that is asked about the same message, and is not kept for long after.
	views sync.Pool
}

// Compile reads text as SQL if it is a standard selector, as CEL if it can, and else as SQL again.
// Only text such as `body.price > 10` is valid in both.
func (e *engine) Compile(text string) (sdk.Filter, error) {
	if err := sql.CheckText(text); err != nil {
		return nil, err
	}
	statement, sqlErr := sql.Parse(text, sql.Extended)
	if sqlErr == nil && !couldBeCEL(statement) {
		return e.translate(text, statement)
	}
	f, celErr := e.compileCEL(text)
	switch {
	case celErr == nil:
		return f, nil
	case sqlErr == nil:
		return e.translate(text, statement)
	case meantAsSQL(text):
		return nil, sqlErr
	}
	return nil, celErr
}

func (e *engine) NewSet() sdk.FilterSet { return &set{engine: e} }

type set struct {
	index.Set[*view]
	engine *engine
}

func (s *set) Add(id sdk.FilterID, f sdk.Filter) { s.Set.Add(id, f.(*filter)) }

func (s *set) Match(m *sdk.Message, verdict *sdk.Verdict) {
	v := s.engine.view(m)
	defer v.release()
	if v.oversized() {
		s.MatchEach(v, verdict)
	} else {
		s.Set.Match(v, verdict)
	}
}
