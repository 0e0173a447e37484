package main

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

//go:embed activemq
var activeMQFiles embed.FS

// activeMQ is ActiveMQ Classic with its own Java client over OpenWire, the fastest of its protocols.
type activeMQ struct{}

func (activeMQ) String() string { return "ActiveMQ" }

// warmUp is how long messages flow before the clock starts, so that both virtual machines have compiled their code.
const warmUp = 12 * time.Second

var activeMQReady = regexp.MustCompile(`(?s)Listening for connections at: tcp://[^:]+:(\d+).*Apache ActiveMQ .* started`)

func (activeMQ) start(ctx context.Context, programs *programs, _ workload, dir string) (*process, error) {
	const how = `install it with "apt install activemq default-jdk-headless", or give its folder with --activemq`
	jar := filepath.Join(programs.activeMQ, "bin", "activemq.jar")
	if _, err := exec.LookPath("javac"); err != nil {
		return nil, missingError{"there is no javac on the PATH; " + how}
	}
	files, err := fs.Sub(activeMQFiles, "activemq")
	if err = cmp.Or(err, installed(jar, how)); err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return nil, err
	}
	return startProcess(ctx, activeMQReady, java(dir, "-Dactivemq.home="+programs.activeMQ, "-Dactivemq.base=.",
		"-Dactivemq.conf=.", "-Dactivemq.data=data", "-jar", jar, "start", "xbean:file:activemq.xml"))
}

// java chooses the collector with the highest throughput. Unless it is given a port to name its ids after,
// ActiveMQ gets one by listening on every interface.
func java(dir string, arguments ...string) *exec.Cmd {
	return command(dir, "java", append([]string{
		"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-Dlog4j.configuration=file:log4j.properties",
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=1",
	}, arguments...)...)
}

// A javaLoad is a trial that activemq/Load.java runs.
type javaLoad struct {
	command *exec.Cmd
	orders  io.Writer
	answers *json.Decoder
}

func (activeMQ) connect(ctx context.Context, programs *programs, broker *process, w workload) (trial, error) {
	libraries := filepath.Join(programs.activeMQ, "lib")
	classPath := filepath.Join(libraries, "*") + string(filepath.ListSeparator) + filepath.Join(libraries, "optional", "*")
	l := &javaLoad{command: java(broker.command.Dir, "-cp", classPath, "Load.java",
		broker.address, fmt.Sprint(w.selectors), fmt.Sprint(w.distinct))}
	l.command.Stderr = os.Stderr
	orders, err := l.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := l.command.StdoutPipe()
	if err = cmp.Or(err, l.command.Start()); err != nil {
		return nil, err
	}
	l.orders, l.answers = orders, json.NewDecoder(bufio.NewReader(answers))
	if _, err := l.run(ctx, warmUp); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *javaLoad) run(ctx context.Context, duration time.Duration) (tally, error) {
	defer context.AfterFunc(ctx, func() { _ = l.command.Process.Kill() })() // It fails if the client has exited.
	var answer struct {
		Published uint64
		Latencies []time.Duration
	}
	_, err := fmt.Fprintln(l.orders, duration.Nanoseconds())
	if err = cmp.Or(err, l.answers.Decode(&answer)); err != nil {
		return tally{}, fmt.Errorf("the Java client failed: %w", cmp.Or(ctx.Err(), err))
	}
	return tally{answer.Published, answer.Latencies}, nil
}

func (l *javaLoad) close() {
	_ = l.command.Process.Kill() // It fails if the client has exited.
	_ = l.command.Wait()         // It reports the kill.
}
