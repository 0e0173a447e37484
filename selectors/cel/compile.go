package cel

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/sql"
)

// maxNesting is the parser's limit, in which each link of a chain such as a + b + c also counts.
const maxNesting = 250

func newEnv() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.Variable(bodyVar, cel.DynType),
		cel.Variable(propsVar, cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable(msgVar, cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable(topicVar, cel.StringType),
		ext.Strings(ext.StringsVersion(0)),
		cel.CrossTypeNumericComparisons(true),
		cel.EnableMacroCallTracking(),
		cel.ParserRecursionLimit(maxNesting),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	}
	// The checker must let through the mixed numbers that our operators take. A result of type dyn
	// can be tested for equality with an integer or a double.
	for _, operator := range []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide} {
		options = append(options, cel.Function(operator,
			cel.Overload(operator+"int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DynType),
			cel.Overload(operator+"double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DynType)))
	}
	return cel.NewEnv(options...)
}

func (e *engine) compileCEL(text string) (*filter, error) {
	tree, err := e.check(text)
	if err != nil {
		return nil, err
	}
	program, metered, err := e.plan(tree, tree.Expr())
	if err != nil {
		return nil, &sdk.SyntaxError{Problem: err.Error()}
	}
	f := &filter{engine: e, text: text, program: program, metered: metered, need: needOf(tree.Expr())}
	visit(tree.Expr(), func(x ast.Expr) { f.needsBody = f.needsBody || x.AsIdent() == bodyVar })
	f.explain = f.explainCEL
	return f, nil
}

// check parses text and checks its names and types.
func (e *engine) check(text string) (*ast.AST, error) {
	source := common.NewTextSource(strings.Replace(text, "\uFEFF", " ", 1))
	checked, issues := e.env.CompileSource(source)
	if issues.Err() != nil {
		first := slices.MinFunc(issues.Errors(), func(a, b *cel.Error) int {
			return columnOf(source, a.Location) - columnOf(source, b.Location)
		})
		return nil, &sdk.SyntaxError{Column: columnOf(source, first.Location), Problem: reword(first.Message, text)}
	}
	if kind := checked.OutputType().Kind(); kind != types.BoolKind && kind != types.DynKind {
		return nil, &sdk.SyntaxError{Column: 1, Problem: fmt.Sprintf("a selector is true or false, but this has the type %s", checked.OutputType())}
	}
	tree := checked.NativeRep()
	var err error
	visit(tree.Expr(), func(x ast.Expr) {
		if problem := objection(x); problem != "" && err == nil {
			err = &sdk.SyntaxError{Column: columnOf(source, tree.SourceInfo().GetStartLocation(x.ID())), Problem: problem}
		}
	})
	return tree, err
}

// objection says what is wrong with x, apart from what CEL itself objects to.
func objection(x ast.Expr) string {
	call, loop := x.AsCall(), x.AsComprehension()
	switch name := call.FunctionName(); {
	case x.Kind() == ast.StructKind:
		return "a selector cannot build a protobuf message"
	case x.Kind() == ast.ComprehensionKind && slices.Contains([]string{bodyVar, propsVar, topicVar, msgVar}, loop.IterVar()):
		return fmt.Sprintf("%s is taken: give the loop's variable another name", loop.IterVar())
	case slices.Contains([]string{"replace", "join", "indexOf", "lastIndexOf"}, name):
		return fmt.Sprintf("%s() is not available, because its cost can grow faster than its input", name)
	case name == overloads.Matches && call.Args()[len(call.Args())-1].Kind() != ast.LiteralKind:
		return "the pattern of matches() must be a string in quotes"
	}
	if root, steps := pathOf(x); root == msgVar && len(steps) == 1 && !slices.Contains(headerNames, steps[0]) {
		return sql.UnknownHeader(field.Msg, field.Msg+steps[0])
	}
	return ""
}

func columnOf(source common.Source, location common.Location) int {
	offset, known := source.LocationOffset(location)
	if !known {
		return 0
	}
	return min(int(offset), utf8.RuneCountInString(source.Content())) + 1
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '(.*)' \(in container`)
	noOverload = regexp.MustCompile(`^found no matching overload for '[_@]?(.*?)_?' applied to '(.*)'`)
)

// reword turns the messages of the parser and the checker that users meet most into advice.
func reword(message, text string) string {
	if found := undeclared.FindStringSubmatch(message); found != nil {
		name := found[1]
		if regexp.MustCompile(regexp.QuoteMeta(name) + `\s*\(`).MatchString(text) {
			return fmt.Sprintf("there is no function %s()", name)
		}
		return fmt.Sprintf("unknown name %[1]s: in CEL a property is props.%[1]s and a field of the body is body.%[1]s; SQL compares with = and <>", name)
	}
	message = noOverload.ReplaceAllString(message, "$1 does not take $2")
	message = strings.TrimPrefix(message, "Syntax error: ")
	switch {
	case strings.HasPrefix(message, "token recognition error at: '="):
		return "unexpected =: CEL compares with ==, and SQL joins conditions with AND and OR"
	case strings.Contains(message, "recursion"):
		return fmt.Sprintf("the selector is nested more than %d deep", maxNesting)
	case strings.HasPrefix(message, "mismatched input '<EOF>'"):
		return "the selector ends too soon"
	}
	message, _, _ = strings.Cut(message, " expecting {")
	return message
}

func visit(x ast.Expr, visitor func(ast.Expr)) { ast.PostOrderVisit(x, ast.NewExprVisitor(visitor)) }

// operandsOf returns the arguments of a call, after its receiver if it has one.
func operandsOf(call ast.CallExpr) []ast.Expr {
	if call.IsMemberFunction() {
		return append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return call.Args()
}
