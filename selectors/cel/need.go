package cel

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"

	"github.com/graftmq/graftmq/selectors/internal/body"
	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/index"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// needOf returns what the index can look for in a message that makes x true.
func needOf(x ast.Expr) *index.Need {
	if f, ok := fieldOf(x); ok {
		return index.Equal(f, value.OfBool(true))
	}
	switch args := operandsOf(x.AsCall()); x.AsCall().FunctionName() {
	case operators.LogicalAnd:
		return index.All(needOf(args[0]), needOf(args[1]))
	case operators.LogicalOr:
		return index.OneOf(needOf(args[0]), needOf(args[1]))
	case operators.Equals:
		return index.All(term(index.Equal, args[0], args[1]), term(index.Equal, args[1], args[0]))
	case operators.Less, operators.LessEquals:
		return index.All(term(index.AtMost, args[0], args[1]), term(index.AtLeast, args[1], args[0]))
	case operators.Greater, operators.GreaterEquals:
		return index.All(term(index.AtLeast, args[0], args[1]), term(index.AtMost, args[1], args[0]))
	case overloads.StartsWith:
		return term(func(f field.Field, v value.Value) *index.Need { return index.Prefix(f, v.Text()) }, args[0], args[1])
	case operators.In:
		var needs []*index.Need
		for _, member := range args[1].AsList().Elements() {
			needs = append(needs, term(index.Equal, args[0], member))
		}
		return index.OneOf(needs...)
	}
	return nil
}

// term makes a need if name is a field and literal is a value that a missing field cannot pass for,
// as a missing topic does for "".
func term(need func(field.Field, value.Value) *index.Need, name, literal ast.Expr) *index.Need {
	f, isField := fieldOf(name)
	v := literalOf(literal)
	if !isField || v.Kind == value.Null || v == value.OfString("") {
		return nil
	}
	return need(f, v)
}

// literalOf returns null if x is not a literal.
func literalOf(x ast.Expr) value.Value {
	if x.Kind() != ast.LiteralKind {
		return value.Value{}
	}
	return body.Scalar(x.AsLiteral())
}

func fieldOf(x ast.Expr) (field.Field, bool) {
	switch root, steps := pathOf(x); {
	case x.AsSelect().IsTestOnly():
	case root == bodyVar:
		return field.Path(field.InBody, steps...)
	case root == propsVar && len(steps) == 1:
		return field.Property(steps[0]), true
	case root == msgVar && len(steps) == 1:
		return field.Header(field.Msg + steps[0])
	case root == topicVar:
		return field.Header(field.Msg + topicVar)
	}
	return field.Field{}, false
}

// pathOf takes apart a.b["c"]. The root is "" if x is anything else.
func pathOf(x ast.Expr) (root string, steps []string) {
	switch args := x.AsCall().Args(); {
	case x.Kind() == ast.SelectKind:
		root, steps = pathOf(x.AsSelect().Operand())
		return root, append(steps, x.AsSelect().FieldName())
	case x.AsCall().FunctionName() == operators.Index && literalOf(args[1]).Kind == value.String:
		root, steps = pathOf(args[0])
		return root, append(steps, literalOf(args[1]).Text())
	}
	return x.AsIdent(), nil
}
