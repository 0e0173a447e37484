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
	alone     bool
	chart     string

	graftMQ, nats, mosquitto, activeMQ string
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
	distinct := flag.Bool("distinct", false, "in selectors-1000, give each message a second property that never repeats")
	flag.IntVar(&s.rounds, "rounds", 5, "runs of each system on each workload")
	flag.DurationVar(&s.duration, "duration", 3*time.Second, "how long a run publishes")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	flag.BoolVar(&s.json, "json", false, "print one JSON object for each workload and mode")
	flag.BoolVar(&s.alone, "alone", false, "leave out the peers, as when profiling")
	flag.StringVar(&s.chart, "chart", "", "also draw the ratios in this SVG `file`, such as ../docs/performance.svg")
	s.mosquitto, s.activeMQ = "/usr/sbin/mosquitto", "/usr/share/activemq"
	pathFlag(&s.graftMQ, "graftmq", "measure this `executable` instead of building one")
	pathFlag(&s.nats, "nats", "use this nats-server `executable` instead of building one")
	pathFlag(&s.mosquitto, "mosquitto", "Mosquitto's `executable` (default "+s.mosquitto+")")
	pathFlag(&s.activeMQ, "activemq", "the `folder` with ActiveMQ's bin and lib (default "+s.activeMQ+")")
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
		w := workloads[i]
		w.distinct = *distinct && w.selectors > 0
		s.workloads = append(s.workloads, w)
	}
	s.modes = strings.Split(*modes, ",")
	for _, mode := range s.modes {
		if !slices.Contains(pluginModes, mode) {
			return s, fmt.Errorf("unknown mode %q; there are %s", mode, strings.Join(pluginModes, ", "))
		}
	}
	return s, nil
}

// pathFlag makes its value absolute, since each broker runs in a folder of its own.
func pathFlag(path *string, name, usage string) {
	flag.Func(name, usage, func(value string) (err error) {
		*path, err = filepath.Abs(value)
		return err
	})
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
	programs := &programs{
		dir: dir, built: map[string]string{graftMQPackage: s.graftMQ, natsPackage: s.nats},
		mosquitto: s.mosquitto, activeMQ: s.activeMQ,
	}
	var all []row
	for _, w := range s.workloads {
		rows, err := compare(ctx, programs, w, s)
		if err == nil && s.json {
			err = writeJSON(os.Stdout, rows)
		}
		if err != nil {
			return err
		}
		all = append(all, rows...)
	}
	if !s.json {
		err = writeTable(os.Stdout, all)
	}
	if s.chart != "" {
		err = errors.Join(err, os.WriteFile(s.chart, chart(all), 0o644))
	}
	return err
}

// A contestant is a system with its runs of one workload.
type contestant struct {
	system
	results []result
	// missing says how to install a peer that is not there.
	missing string
}

// compare has the peer and each mode take turns at w.
func compare(ctx context.Context, programs *programs, w workload, s settings) (rows []row, _ error) {
	contestants := []*contestant{{system: w.peer}}
	if s.alone {
		contestants[0].missing = "left out by --alone"
	}
	for _, mode := range s.modes {
		contestants = append(contestants, &contestant{system: graftMQ{mode: mode}})
	}
	for round := range s.rounds {
		for _, c := range contestants {
			if c.missing != "" {
				continue
			}
			r, err := measure(ctx, programs, c.system, w, s.duration)
			if missing, ok := errors.AsType[missingError](err); ok {
				c.missing = missing.advice
				fmt.Fprintf(os.Stderr, "%s: %s is missing: %s\n", w.name, c, c.missing)
				continue
			} else if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", w.name, c, err)
			}
			fmt.Fprintf(os.Stderr, "%s, round %d of %d: %s, %s\n", w.name, round+1, s.rounds, c, r)
			c.results = append(c.results, r)
		}
	}
	for i, mode := range s.modes {
		rows = append(rows, newRow(w, mode, contestants[i+1], contestants[0]))
	}
	return rows, nil
}
