package control

import (
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// DryRunSetting replies with what a dry run needs beside the definitions.
	DryRunSetting = Call[struct{}, Setting]("dry run setting")
	// SelectorCheck has an engine compile a selector. It has no reply if there is no such engine.
	SelectorCheck = Call[Selector, SelectorVerdict]("selector check")
)

// A Setting is what decides a command's outcome and is in no dump.
type Setting struct {
	Caller             auth.Standing
	ExtendedPrecedence int
}

// A Selector is the request of [SelectorCheck]. Without Text it only asks whether the engine is there.
type Selector struct {
	Engine string
	Text   *string
}

// A SelectorVerdict has no Problem if the selector compiles.
type SelectorVerdict struct {
	Problem *sdk.SyntaxError
}
