// Package host starts one plugin executable and adapts it to the contracts of package sdk. It kills a
// plugin that hangs, and restarts nothing. The broker and the conformance suites are built on it; plugin
// authors need only sdk/plugin.
package host

import (
	"context"
	"errors"

	"github.com/graftmq/graftmq/sdk"
)

// A Kind is the contract that a plugin fulfils, as it is spelled in the name of its executable.
type Kind string

// The kinds of plugin.
const (
	Selector  Kind = "selector"
	Storage   Kind = "storage"
	Transport Kind = "transport"
)

// A Command says how to run a plugin.
type Command struct {
	Path string
	Args []string
	// Env holds KEY=VALUE pairs to add to the few harmless variables that a plugin inherits.
	Env []string
	// SHA256, if set, is the checksum in hexadecimal that the executable must have.
	SHA256 string
}

// ErrRefused is wrapped by the error from a plugin that runs, but will not work in its environment.
var ErrRefused = errors.New("the plugin refused to start")

// A Process is a running plugin.
type Process struct{}

// Start runs a plugin and gives it its environment. ctx bounds only the call.
func Start(context.Context, Command, sdk.Environment) (*Process, error) {
	return nil, errors.ErrUnsupported
}

func (p *Process) Kind() Kind               { return "" }
func (p *Process) PID() int                 { return 0 }
func (p *Process) Matcher() *Matcher        { return nil }
func (p *Process) Store() sdk.Store         { return nil }
func (p *Process) Transport() sdk.Transport { return nil }
func (p *Process) Done() <-chan struct{}    { return nil }
func (p *Process) Err() error               { return nil }
func (p *Process) Kill()                    {}
func (p *Process) Stop() error              { return nil }
