package sql

import (
	"github.com/graftmq/graftmq/selectors/internal/index"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// Need returns what the index can look for in a message that makes e true.
func (e *Expr) Need() *index.Need {
	var needs []*index.Need
	switch e.Op {
	case And, Or:
		for _, arg := range e.Args {
			needs = append(needs, arg.Need())
		}
		if e.Op == And {
			return index.All(needs...)
		}
	case Name:
		return index.Equal(e.Field, value.OfBool(true))
	case In:
		for _, member := range e.members {
			needs = append(needs, index.Equal(e.Args[0].Field, value.OfString(member)))
		}
	case Like:
		text, whole := e.pattern.prefix()
		if whole {
			return index.Equal(e.Args[0].Field, value.OfString(text))
		}
		return index.Prefix(e.Args[0].Field, text)
	case Equal:
		return index.All(needEqual(e.Args[0], e.Args[1]), needEqual(e.Args[1], e.Args[0]))
	case Less, LessOrEqual:
		return needOrder(e.Args[0], e.Args[1])
	case Greater, GreaterOrEqual:
		return needOrder(e.Args[1], e.Args[0])
	case Between:
		return index.All(needOrder(e.Args[1], e.Args[0]), needOrder(e.Args[0], e.Args[2]))
	case NotBetween:
		return index.OneOf(needOrder(e.Args[0], e.Args[1]), needOrder(e.Args[2], e.Args[0]))
	}
	return index.OneOf(needs...)
}

func needEqual(name, literal *Expr) *index.Need {
	if name.Op != Name || literal.Op != Literal {
		return nil
	}
	return index.Equal(name.Field, literal.Value)
}

func needOrder(lower, higher *Expr) *index.Need {
	switch {
	case lower.Op == Name && higher.Op == Literal:
		return index.AtMost(lower.Field, higher.Value)
	case lower.Op == Literal && higher.Op == Name:
		return index.AtLeast(higher.Field, lower.Value)
	}
	return nil
}
