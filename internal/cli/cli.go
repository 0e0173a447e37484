// Package cli is the graftmq command: one file for each command, and the table of them in this one.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/sdk/heap"
)

// A Process is what a command can see of the world.
type Process struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Environment holds NAME=VALUE pairs.
	Environment []string
	// alone is set if the command has the process to itself.
	alone bool
}

func (p Process) limitHeap(share int) {
	if p.alone {
		heap.Limit(share)
	}
}

// An app is one run of the command line.
type app struct {
	Process
	connection connectionFlags
	// opened is closed when the command ends.
	opened []io.Closer
}

// commands is the table of commands, by the heading that help lists them under.
func (a *app) commands() []commandGroup {
	return []commandGroup{
		{"Run a broker", []*cobra.Command{
			a.demoCommand(),
			a.serveCommand(),
			a.configCommand(),
		}},
		{"Send and receive", []*cobra.Command{
			a.pubCommand(),
			a.subCommand(),
			a.unsubCommand(),
			a.putCommand(),
			a.getCommand(),
			a.explainCommand(),
			a.traceCommand(),
		}},
		{"Administer", []*cobra.Command{
			a.pluginCommand(),
			a.mqscCommand(),
			a.dumpCommand(),
			a.userCommand(),
			a.consoleCommand(),
			a.dlqCommand(),
			a.moveCommand(),
			a.storeCommand(),
			a.doctorCommand(),
			a.benchCommand(),
			a.versionCommand(),
		}},
	}
}

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

// Main runs the command in os.Args and returns its exit status. The first SIGINT or SIGTERM asks the command to
// finish, and a second ends the process.
func Main() int {
	server.Builtins().ServeIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	// A closed pipe is then an error from Write, so that a consumer can give back what it holds.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return Run(ctx, os.Args[1:], Process{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Environment: os.Environ(), alone: true})
}

// Run runs one command and returns its exit status. Ending ctx is like Ctrl-C.
func Run(ctx context.Context, args []string, process Process) int {
	a := &app{Process: process}
	root := &cobra.Command{
		Use:           "graftmq",
		Short:         "A publish/subscribe broker with IBM MQ's model, in one binary",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.connection.declare(root.PersistentFlags())
	for _, group := range a.commands() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)

	started := false
	noteStart(root, &started)
	command, err := root.ExecuteContextC(ctx)
	for _, opened := range a.opened {
		opened.Close()
	}
	if err != nil && !started {
		err = usageError{err}
	}
	return a.report(command, err)
}

// noteStart has every command set *started, which tells its own failures from cobra's complaints about usage. A
// command that only groups others refuses to run.
func noteStart(command *cobra.Command, started *bool) {
	run := command.RunE
	if run == nil {
		run = needSubcommand
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		*started = true
		return run(command, args)
	}
	for _, child := range command.Commands() {
		noteStart(child, started)
	}
}

func needSubcommand(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("unknown command %q for %q", args[0], command.CommandPath())
	}
	fmt.Fprint(command.ErrOrStderr(), command.UsageString())
	return exitUsage
}

func (a *app) getenv(name string) string {
	for _, pair := range slices.Backward(a.Environment) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}
