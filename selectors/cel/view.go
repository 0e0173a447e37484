package cel

import (
	"fmt"
	"unsafe"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/body"
	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// The variables of a selector. No text can name viewVar, by which our own operators find the view.
const (
	bodyVar  = "body"
	propsVar = "props"
	topicVar = "topic"
	msgVar   = "msg"
	viewVar  = "@view"
)

// A view is one message as filters see it. It serves one goroutine at a time.
type view struct {
	engine  *engine
	message *sdk.Message
	data    []byte // the body that document was made from

	// These are made on first use.
	document   body.Document
	props, msg ref.Val

	// These belong to the program that is running.
	budget  int
	failure error
}

func (e *engine) view(m *sdk.Message) *view {
	v, _ := e.views.Get().(*view)
	if v == nil {
		v = new(view)
	}
	if v.message != m || len(v.data) != len(m.Body) || unsafe.SliceData(v.data) != unsafe.SliceData(m.Body) {
		*v = view{engine: e, message: m, data: m.Body}
	}
	v.props, v.msg = nil, nil
	return v
}

func (v *view) release() { v.engine.views.Put(v) }

// run evaluates a program. What CEL calls an error, such as a missing field, is only a result that
// is not true. The error here means that a limit kept the program from an answer.
func (v *view) run(program cel.Program) (ref.Val, error) {
	v.budget, v.failure = v.engine.costLimit, nil
	result, _, _ := program.Eval(v)
	if _, answered := result.(types.Bool); answered {
		return result, nil
	}
	return result, v.failure
}

func (v *view) oversized() bool { return len(v.data) > v.engine.maxBodyBytes }

// body returns the document, whose root is an error if the body is too large to read.
func (v *view) body() body.Document {
	if v.oversized() {
		v.failure = fmt.Errorf("the body has %d bytes, and selectors read at most %d (max_body_bytes)", len(v.data), v.engine.maxBodyBytes)
		return body.Document{Root: types.WrapErr(v.failure)}
	}
	if v.document.Root == nil {
		v.document = body.Parse(v.data)
	}
	return v.document
}

func (v *view) describeBody() string {
	if v.body().Format == body.Text {
		return fmt.Sprintf(" (the body is read as text: it is not JSON or XML, or is nested more than %d deep)", body.MaxDepth)
	}
	return fmt.Sprintf(" (the body is %s)", v.body().Format)
}

func (v *view) Message() *sdk.Message { return v.message }

func (v *view) Value(f field.Field) value.Value {
	if f.IsPath() {
		return v.body().Value(f)
	}
	return f.Read(v.message)
}

func (v *view) Parent() interpreter.Activation { return nil }

func (v *view) ResolveName(name string) (any, bool) {
	switch name {
	case viewVar:
		return v, true
	case bodyVar:
		return v.body().Root, true
	case topicVar:
		return types.String(v.message.Topic), true
	case propsVar:
		if v.props == nil {
			v.props = body.Object(v.message.Properties)
		}
		return v.props, true
	case msgVar:
		if v.msg == nil {
			v.msg = headersOf(v.message)
		}
		return v.msg, true
	}
	return nil, false
}

var headerNames = field.HeaderNames(field.Msg)

func headersOf(m *sdk.Message) ref.Val {
	headers := make(map[string]any, len(headerNames))
	for _, name := range headerNames {
		header, _ := field.Header(field.Msg + name)
		if v := header.Read(m); v.Kind != value.Null {
			headers[name] = body.CEL(v)
		}
	}
	return body.Object(headers)
}

func viewOf(frame *interpreter.ExecutionFrame) *view {
	v, _ := frame.ResolveName(viewVar)
	return v.(*view)
}
