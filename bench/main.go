// Command bench measures GraftMQ beside its peers, each as a real process on loopback.
//
//	go run -C bench .
//
// Every run starts a new broker, publishes 1 KiB messages for a fixed time, and stops the clock when every
// subscriber has had each of them in order and, if they are persistent, has had its acknowledgements confirmed.
// The systems take turns, so that a change in the machine's speed falls on all alike.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	workloads []workload
	modes     []string
	rounds    int
	duration  time.Duration
	dir       string
	json      bool
}

func main() {
	s, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, s)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (s settings, err error) {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	chosen := flag.String("workloads", strings.Join(names, ","), "which to run")
	modes := flag.String("modes", strings.Join(pluginModes, ","), "GraftMQ's plugin modes")
	quick := flag.Bool("quick", false, "three rounds of a second each")
	flag.IntVar(&s.rounds, "rounds", 5, "runs of each system on each workload")
	flag.DurationVar(&s.duration, "duration", 3*time.Second, "how long a run publishes")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	flag.BoolVar(&s.json, "json", false, "print one JSON object for each workload and mode")
	flag.Parse()
	if *quick {
		s.rounds, s.duration = 3, time.Second
	}
	if flag.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q; choose workloads with --workloads", flag.Arg(0))
	}
	if s.rounds < 1 || s.duration <= 0 {
		return s, errors.New("--rounds and --duration must be above zero")
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return s, fmt.Errorf("unknown workload %q; there are %s", name, strings.Join(names, ", "))
		}
		s.workloads = append(s.workloads, workloads[i])
	}
	s.modes = strings.Split(*modes, ",")
	for _, mode := range s.modes {
		if !slices.Contains(pluginModes, mode) {
			return s, fmt.Errorf("unknown mode %q; there are %s", mode, strings.Join(pluginModes, ", "))
		}
	}
	return s, nil
}

// ballastBytes stands in for an application's own heap, for every client alike. Without one, the collector runs
// hundreds of times a second.
const ballastBytes = 32 << 20

func run(ctx context.Context, s settings) error {
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	dir, err := os.MkdirTemp(s.dir, "graftmq-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	programs := &programs{dir: dir, built: map[string]string{}}
	report := newReport(os.Stdout, s.json)
	for _, w := range s.workloads {
		systems := []system{w.peer}
		for _, mode := range s.modes {
			systems = append(systems, graftMQ{mode: mode})
		}
		results := make([][]result, len(systems))
		for round := range s.rounds {
			for i, system := range systems {
				r, err := measure(ctx, programs, system, w, s.duration)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", w.name, system, err)
				}
				fmt.Fprintf(os.Stderr, "%s, round %d of %d: %s, %s\n", w.name, round+1, s.rounds, system, r)
				results[i] = append(results[i], r)
			}
		}
		for i, mode := range s.modes {
			if err := report.add(w, mode, results[i+1], results[0]); err != nil {
				return err
			}
		}
	}
	return report.finish()
}
