package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// Mosquitto runs with no bound on its queues, so that it drops nothing, and with Nagle's algorithm, which lets
// the kernel join its writes.
type mosquitto struct{}

func (mosquitto) String() string { return "Mosquitto" }

var mosquittoReady = regexp.MustCompile(`(?s)listen socket on port (\d+).*version \S+ running`)

const mosquittoSettings = `listener %d 127.0.0.1
allow_anonymous true
persistence false
max_queued_messages 0
max_queued_bytes 0
set_tcp_nodelay false
connection_messages false
`

func (mosquitto) start(ctx context.Context, programs *programs, _ workload, dir string) (*process, error) {
	if err := installed(programs.mosquitto, `install it with "apt install mosquitto", or give its path with --mosquitto`); err != nil {
		return nil, err
	}
	port, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "mosquitto.conf"), fmt.Appendf(nil, mosquittoSettings, port), 0o600); err != nil {
		return nil, err
	}
	return startProcess(ctx, mosquittoReady, command(dir, programs.mosquitto, "-c", "mosquitto.conf"))
}

func (mosquitto) connect(ctx context.Context, _ *programs, broker *process, w workload) (trial, error) {
	return connectClients(ctx, mqttLibrary{}, broker.address, w)
}
