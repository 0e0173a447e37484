package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"
)

// usage is processor time, in the kernel too. The broker's includes that of its plugins.
type usage struct{ broker, clients time.Duration }

// A meter knows the processes of a run. Finding them is slow, so it is done once, before the clock starts.
type meter struct{ broker, clients []*ps.Process }

func newMeter(ctx context.Context, broker *process) (meter, error) {
	brokers, err := family(ctx, broker.command.Process.Pid)
	all, allErr := family(ctx, os.Getpid())
	clients := slices.DeleteFunc(all, func(p *ps.Process) bool {
		return slices.ContainsFunc(brokers, func(b *ps.Process) bool { return b.Pid == p.Pid })
	})
	return meter{brokers, clients}, errors.Join(err, allErr)
}

// family returns a process and its descendants.
func family(ctx context.Context, pid int) ([]*ps.Process, error) {
	members := []*ps.Process{{Pid: int32(pid)}}
	for i := 0; i < len(members); i++ {
		children, err := members[i].ChildrenWithContext(ctx)
		if err != nil {
			return nil, err
		}
		members = append(members, children...)
	}
	return members, nil
}

func (m meter) read(ctx context.Context) (usage, error) {
	broker, err := processorTime(ctx, m.broker)
	clients, clientErr := processorTime(ctx, m.clients)
	return usage{broker, clients}, errors.Join(err, clientErr)
}

func processorTime(ctx context.Context, processes []*ps.Process) (used time.Duration, _ error) {
	for _, p := range processes {
		times, err := p.TimesWithContext(ctx)
		if err != nil {
			return 0, err
		}
		used += time.Duration((times.User + times.System) * float64(time.Second))
	}
	return used, nil
}
