package demo

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/graftmq/graftmq/internal/server"
)

// A process is this program, run again as `graftmq serve`.
type process struct {
	folder      string
	environment []string

	command *exec.Cmd
	ready   server.Ready
}

// start uses the port of the last start, if there was one.
func (p *process) start(ctx context.Context) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	args := append([]string{"serve", "--name", "MARKET", "--data", p.folder}, server.FreePorts()...)
	if p.address() != "" {
		args = append(args, "--set", server.ListenKey("grpc")+"="+p.address())
	}
	command := exec.Command(executable, args...)
	// The user's own settings could point the demo at a real store.
	command.Env = slices.DeleteFunc(append([]string{}, p.environment...), func(pair string) bool { return strings.HasPrefix(pair, "GRAFTMQ_") })
	var log bytes.Buffer
	command.Stderr = &log
	stdout, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	p.command = command
	defer context.AfterFunc(ctx, func() { terminate(command.Process) })()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		p.stop()
		return fmt.Errorf("the broker did not start:\n%s", &log)
	}
	p.ready, err = server.ParseReady(line)
	return err
}

func (p *process) address() string { return p.ready.Addresses["grpc"] }

func (p *process) pid() int { return p.command.Process.Pid }

// kill and stop ignore errors, which say only that the process has ended, and how.
func (p *process) kill() {
	_ = p.command.Process.Kill()
	_ = p.command.Wait()
}

func (p *process) stop() {
	if p.command != nil {
		terminate(p.command.Process)
		_ = p.command.Wait()
	}
}

func terminate(process *os.Process) {
	if process.Signal(syscall.SIGTERM) != nil {
		_ = process.Kill() // Windows has no SIGTERM.
	}
}
