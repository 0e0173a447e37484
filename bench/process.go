package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// programs knows where the brokers are, and builds those that are written in Go.
type programs struct {
	dir   string
	built map[string]string
	// These are where the other peers are installed.
	mosquitto, activeMQ string
}

// A missingError says that a peer is not installed, and how to install it.
type missingError struct{ advice string }

func (e missingError) Error() string { return e.advice }

func installed(path, how string) error {
	if _, err := os.Stat(path); err != nil {
		return missingError{fmt.Sprintf("there is no %s; %s", path, how)}
	}
	return nil
}

// freePort is for a broker that cannot choose its own.
func freePort(ctx context.Context) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// build compiles a main package in the module at moduleDir, and returns the executable.
func (p *programs) build(ctx context.Context, moduleDir, pkg string) (string, error) {
	if executable := p.built[pkg]; executable != "" {
		return executable, nil
	}
	fmt.Fprintln(os.Stderr, "building", pkg)
	// The suffix is needed on Windows and harmless elsewhere.
	executable := filepath.Join(p.dir, strings.NewReplacer("/", "", ".", "").Replace(pkg)+".exe")
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", moduleDir, "-o", executable, pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s (run this as \"go run -C bench .\"): %w\n%s", pkg, err, output)
	}
	p.built[pkg] = executable
	return executable, nil
}

// A process is a running broker.
type process struct {
	address string
	command *exec.Cmd
	logFile string
	exited  chan struct{}
}

// command runs a program in dir, without the variables that are meant for the user's own broker.
func command(dir, executable string, arguments ...string) *exec.Cmd {
	c := exec.Command(executable, arguments...)
	c.Dir = dir
	c.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GRAFTMQ_") || strings.HasPrefix(variable, "OTEL_")
	})
	return c
}

// startProcess starts a broker and waits until its output matches ready, whose one group is its port.
func startProcess(ctx context.Context, ready *regexp.Regexp, broker *exec.Cmd) (*process, error) {
	p := &process{command: broker, logFile: filepath.Join(broker.Dir, "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	broker.Stdout, broker.Stderr = log, log
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // Its log says more than its status.
	}()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if match := ready.FindStringSubmatch(p.log()); match != nil {
			p.address = "127.0.0.1:" + match[1]
			return p, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			return nil, fmt.Errorf("the broker exited:\n%s", p.log())
		case <-ctx.Done():
			p.stop()
			return nil, fmt.Errorf("the broker did not start: %w\n%s", ctx.Err(), p.log())
		}
	}
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// stop lets the broker end its own children, so that they take nothing from the next run.
func (p *process) stop() {
	if p.command.Process.Signal(os.Interrupt) == nil {
		select {
		case <-p.exited:
		case <-time.After(10 * time.Second):
		}
	}
	_ = p.command.Process.Kill() // It fails if the broker has exited.
	<-p.exited
}
