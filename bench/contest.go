package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/bench/load"
	"github.com/graftmq/graftmq/bench/system"
)

var pluginModes = []string{"process", "linked"}

type role int

const (
	ours role = iota
	peer
	floor
)

// A contestant is a system with its runs of one workload.
type contestant struct {
	system system.System
	shape  load.Shape
	name   string
	role   role
	// mode is set if the contestant counts for only one plugin mode.
	mode    string
	results []result
	// absent says why there are no results: that the system is left out, is not installed or has failed.
	absent string
}

// contestants returns the peers of w, and then GraftMQ in each mode.
func (s settings) contestants(w workload) (all []*contestant) {
	shape := w.shape.WithDefaults()
	for _, p := range w.peers {
		c := contestant{system: p, shape: shape, name: p.String(), role: peer}
		if p == oneTopic || p == unencrypted {
			c.name = "itself unencrypted"
			if p == oneTopic {
				c.shape.Topics, c.shape.Churn, c.name = 1, false, "itself on one topic"
			}
			for _, mode := range s.modes {
				c := c
				c.system, c.mode = system.GraftMQ{Mode: mode}, mode
				all = append(all, &c)
			}
			continue
		}
		if _, ok := p.(system.Relay); ok {
			c.role, c.shape.Protocol = floor, load.MQTT
		}
		if s.alone {
			c.absent = "left out by --alone"
		}
		all = append(all, &c)
	}
	for _, mode := range s.modes {
		graftMQ := system.GraftMQ{Mode: mode, TLS: shape.TLS, Replicated: shape.Replicated, Encrypted: shape.Encrypted}
		all = append(all, &contestant{system: graftMQ, shape: shape, name: graftMQ.String(), role: ours, mode: mode})
	}
	return all
}

// compare has the contestants take turns at w. One that fails leaves the others to go on, since a whole run is long.
func (s settings) compare(ctx context.Context, host *system.Host, w workload) (_ []row, failures error) {
	contestants := s.contestants(w)
	coldClient := w.shape.Protocol == load.JMS
	for round := range s.rounds {
		for _, c := range contestants {
			if c.absent != "" {
				continue
			}
			r, err := s.turn(ctx, host, c, coldClient)
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if err == nil {
				c.results, coldClient = append(c.results, r), false
				fmt.Fprintf(os.Stderr, "%s, round %d of %d: %s, %s\n", w.name, round+1, s.rounds, c.name, r)
				continue
			}
			fmt.Fprintf(os.Stderr, "%s on %s: %v\n", w.name, c.name, err)
			c.absent, _, _ = strings.Cut(err.Error(), "\n")
			if _, missing := errors.AsType[system.MissingError](err); !missing {
				failures = errors.Join(failures, fmt.Errorf("%s failed on %s: %s", w.name, c.name, c.absent))
				host.Stop(c.system) // It may still hold messages of that run.
			}
		}
	}
	return rowsOf(w, contestants), failures
}

// turn runs a contestant once. Before its first run, messages flow until the Java programs in it have compiled their code.
func (s settings) turn(ctx context.Context, host *system.Host, c *contestant, coldClient bool) (result, error) {
	broker, err := host.Broker(ctx, c.system)
	if err != nil {
		return result{}, err
	}
	cold := coldClient || broker.WarmsUp && len(c.results) == 0
	// Draining ends with its backlog, and so is repeated.
	for until := time.Now().Add(s.warmUp); cold && time.Now().Before(until); {
		if _, err := measure(ctx, host, broker, c.shape, time.Until(until)); err != nil {
			return result{}, err
		}
	}
	return measure(ctx, host, broker, c.shape, s.duration)
}

// stopFinished stops the systems of w that none of the later workloads needs.
func (s settings) stopFinished(host *system.Host, w workload, later []workload) {
	for _, c := range s.contestants(w) {
		if !slices.ContainsFunc(later, func(next workload) bool {
			return slices.ContainsFunc(s.contestants(next), func(other *contestant) bool { return other.system == c.system })
		}) {
			host.Stop(c.system)
		}
	}
}
