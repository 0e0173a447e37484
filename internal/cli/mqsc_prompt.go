package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/graftmq/graftmq/internal/admin"
)

// errAbandoned ends a dialogue without running the command that was being typed.
var errAbandoned = errors.New("the command was abandoned")

// A prompt reads MQSC from a terminal, with history and completion.
type prompt struct {
	terminal      *term.Terminal
	input, output int
	// earlier holds the lines so far of a command that is being continued.
	earlier string
}

// newPrompt returns a prompt if both standard input and output are a terminal.
func (a *app) newPrompt() (*prompt, bool) {
	input, isFile := a.Stdin.(*os.File)
	output, _ := a.Stdout.(*os.File)
	if !isFile || output == nil || !term.IsTerminal(int(input.Fd())) || !term.IsTerminal(int(output.Fd())) {
		return nil, false
	}
	p := promptOn(input, output)
	p.input, p.output = int(input.Fd()), int(output.Fd())
	return p, true
}

func promptOn(input io.Reader, output io.Writer) *prompt {
	p := &prompt{terminal: term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{input, output}, "")}
	p.terminal.AutoCompleteCallback = p.complete
	return p
}

// readLine keeps the terminal raw only while a line is typed, so that Ctrl-C can interrupt a command.
func (p *prompt) readLine(continuing bool) (string, error) {
	cooked, err := term.MakeRaw(p.input)
	if err != nil {
		return "", err
	}
	if width, height, err := term.GetSize(p.output); err == nil && width > 0 {
		_ = p.terminal.SetSize(width, height) // A failed write shows in ReadLine too.
	}
	line, err := p.edit(continuing)
	return line, errors.Join(err, term.Restore(p.input, cooked))
}

func (p *prompt) edit(continuing bool) (string, error) {
	p.terminal.SetPrompt("    : ")
	if !continuing {
		p.terminal.SetPrompt("mqsc> ")
		p.earlier = ""
	}
	line, err := p.terminal.ReadLine()
	if errors.Is(err, io.EOF) {
		fmt.Fprintln(p.terminal)
		if continuing {
			return "", errAbandoned
		}
	}
	p.earlier += strings.TrimRight(line, "+- ") + " "
	return line, err
}

// complete answers Tab by adding what all the completions share, or else by listing them.
func (p *prompt) complete(line string, position int, key rune) (string, int, bool) {
	if key != '\t' {
		return "", 0, false
	}
	word, completions := admin.Complete(p.earlier + line[:position])
	if len(completions) == 0 {
		return line, position, true
	}
	shared := completions[0]
	for _, completion := range completions {
		for !strings.HasPrefix(completion, shared) {
			shared = shared[:len(shared)-1]
		}
	}
	before := line[:position-len(word)]
	switch inValue := strings.Count(before, "(") > strings.Count(before, ")"); {
	case len(completions) > 1 && len(shared) == len(word):
		fmt.Fprintln(p.terminal, strings.Join(completions, "  "))
	case len(completions) == 1 && !inValue && !strings.HasSuffix(shared, "("):
		shared += " "
	}
	return before + shared + line[position:], len(before + shared), true
}
