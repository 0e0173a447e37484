package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
)

// samples are one figure from each of a system's runs.
type samples []float64

func sample(results []result, figure func(result) float64) (s samples) {
	for _, r := range results {
		s = append(s, figure(r))
	}
	return s
}

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// spread is the range as a share of the median.
func (s samples) spread() float64 { return (slices.Max(s) - slices.Min(s)) / s.median() }

type row struct {
	Workload   string  `json:"workload"`
	Mode       string  `json:"mode"`
	Ours       float64 `json:"ours"`
	Peer       float64 `json:"peer"`
	Ratio      float64 `json:"ratio"`
	Against    string  `json:"against"`
	OursSpread float64 `json:"ours_spread"`
	PeerSpread float64 `json:"peer_spread"`
	// These are microseconds of processor time for each message, in the broker and clients together.
	OursCPU float64 `json:"ours_cpu_us"`
	PeerCPU float64 `json:"peer_cpu_us"`
}

// A report prints each row as JSON at once, or all as a table at the end.
type report struct {
	out  io.Writer
	json bool
	rows []row
}

func newReport(out io.Writer, json bool) *report { return &report{out: out, json: json} }

func (r *report) add(w workload, mode string, ourRuns, peerRuns []result) error {
	ours, peer := sample(ourRuns, result.rate), sample(peerRuns, result.rate)
	thousandths := func(x float64) float64 { return math.Round(x*1000) / 1000 }
	added := row{
		Workload: w.name, Mode: mode, Against: w.peer.String(),
		Ours: math.Round(ours.median()), Peer: math.Round(peer.median()), Ratio: thousandths(ours.median() / peer.median()),
		OursSpread: thousandths(ours.spread()), PeerSpread: thousandths(peer.spread()),
		OursCPU: thousandths(sample(ourRuns, result.cpu).median()), PeerCPU: thousandths(sample(peerRuns, result.cpu).median()),
	}
	r.rows = append(r.rows, added)
	if r.json {
		return json.NewEncoder(r.out).Encode(added)
	}
	return nil
}

func (r *report) finish() error {
	if r.json {
		return nil
	}
	table := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tMODE\tGRAFTMQ/S\tSPREAD\tCPU µs\tPEER/S\tSPREAD\tCPU µs\tRATIO\tPEER")
	for _, row := range r.rows {
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f%%\t%.1f\t%.0f\t%.0f%%\t%.1f\t%.2f\t%s\n", row.Workload, row.Mode,
			row.Ours, 100*row.OursSpread, row.OursCPU, row.Peer, 100*row.PeerSpread, row.PeerCPU, row.Ratio, row.Against)
	}
	return table.Flush()
}
