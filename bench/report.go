package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"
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

// percentiles are in milliseconds. They are taken at full load, so they are mostly time spent in queues.
type percentiles struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
}

func latencyOf(results []result) percentiles {
	var all []time.Duration
	for _, r := range results {
		all = append(all, r.latencies...)
	}
	if slices.Sort(all); len(all) == 0 {
		return percentiles{}
	}
	at := func(perMille int) float64 { return thousandths(1000 * all[(len(all)*perMille+999)/1000-1].Seconds()) }
	return percentiles{at(500), at(990), at(999)}
}

func thousandths(x float64) float64 { return math.Round(x*1000) / 1000 }

// A row is one workload in one mode. If the peer is missing it says so, and lacks the peer's figures.
type row struct {
	Workload   string  `json:"workload"`
	Mode       string  `json:"mode"`
	Ours       float64 `json:"ours"`
	Peer       float64 `json:"peer,omitzero"`
	Ratio      float64 `json:"ratio,omitzero"`
	Against    string  `json:"against"`
	Missing    string  `json:"missing,omitzero"`
	OursSpread float64 `json:"ours_spread"`
	PeerSpread float64 `json:"peer_spread,omitzero"`
	// These are microseconds of processor time for each message, in the broker and clients together.
	OursCPU     float64     `json:"ours_cpu_us"`
	PeerCPU     float64     `json:"peer_cpu_us,omitzero"`
	OursLatency percentiles `json:"ours_latency_ms"`
	PeerLatency percentiles `json:"peer_latency_ms,omitzero"`
}

func newRow(w workload, mode string, ours, peer *contestant) row {
	r := row{Workload: w.name, Mode: mode, Against: peer.String(), Missing: peer.missing}
	r.Ours, r.OursSpread, r.OursCPU, r.OursLatency = summarize(ours.results)
	if r.Missing == "" {
		r.Peer, r.PeerSpread, r.PeerCPU, r.PeerLatency = summarize(peer.results)
		r.Ratio = thousandths(r.Ours / r.Peer)
	}
	return r
}

func summarize(results []result) (rate, spread, cpu float64, latency percentiles) {
	rates := sample(results, result.rate)
	return math.Round(rates.median()), thousandths(rates.spread()), thousandths(sample(results, result.cpu).median()), latencyOf(results)
}

func writeJSON(out io.Writer, rows []row) error {
	for _, r := range rows {
		if err := json.NewEncoder(out).Encode(r); err != nil {
			return err
		}
	}
	return nil
}

// writeTable gives each workload a line for the peer, and one for each mode.
func writeTable(out io.Writer, rows []row) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tBROKER\tPER SECOND\tSPREAD\tCPU µs\tp50 ms\tp99 ms\tp99.9 ms\tRATIO")
	line := func(workload, broker string, rate, spread, cpu float64, latency percentiles, ratio string) {
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f%%\t%.2f\t%.2f\t%.2f\t%.2f\t%s\n",
			workload, broker, rate, 100*spread, cpu, latency.P50, latency.P99, latency.P999, ratio)
	}
	for i, r := range rows {
		switch {
		case i > 0 && rows[i-1].Workload == r.Workload:
		case r.Missing != "":
			fmt.Fprintf(table, "%s\t%s\tmissing\t\t\t\t\t\t\n", r.Workload, r.Against)
		default:
			line(r.Workload, r.Against, r.Peer, r.PeerSpread, r.PeerCPU, r.PeerLatency, "")
		}
		ratio := ""
		if r.Missing == "" {
			ratio = fmt.Sprintf("%.2f", r.Ratio)
		}
		line(r.Workload, graftMQ{r.Mode}.String(), r.Ours, r.OursSpread, r.OursCPU, r.OursLatency, ratio)
	}
	return table.Flush()
}
