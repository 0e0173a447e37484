package main

import (
	"encoding/xml"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMedianAndSpread(t *testing.T) {
	if s := (samples{110, 90, 100}); s.median() != 100 || s.spread() != 0.2 {
		t.Errorf("median %v, spread %v", s.median(), s.spread())
	}
	if median := (samples{4, 1, 2, 3}).median(); median != 2.5 {
		t.Errorf("median of four is %v", median)
	}
}

func TestPercentilesPoolTheRuns(t *testing.T) {
	runs := make([]result, 2)
	for i := 1000; i > 0; i-- {
		runs[i%2].latencies = append(runs[i%2].latencies, time.Duration(i)*time.Millisecond)
	}
	if got, want := latencyOf(runs), (percentiles{500, 990, 999}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMissingPeerSaysHowToInstallIt(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for _, peer := range []system{mosquitto{}, activeMQ{}} {
		_, err := peer.start(t.Context(), &programs{mosquitto: absent, activeMQ: absent}, workload{}, t.TempDir())
		if missing, ok := errors.AsType[missingError](err); !ok || !strings.Contains(missing.advice, "apt install") {
			t.Errorf("%s: %v", peer, err)
		}
	}
}

func TestChartHasABarForEachRatio(t *testing.T) {
	var svg struct {
		Rects []struct {
			X     float64 `xml:"x,attr"`
			Width string  `xml:"width,attr"`
		} `xml:"rect"`
	}
	rows := []row{
		{Workload: "a", Mode: "process", Against: "<peer>", Ratio: 0.5},
		{Workload: "a", Mode: "linked", Against: "<peer>", Ratio: 2},
		{Workload: "b", Mode: "linked", Missing: "install it"},
	}
	if err := xml.Unmarshal(chart(rows), &svg); err != nil {
		t.Fatal(err)
	}
	bars := svg.Rects[1+len(pluginModes):] // after the background and the legend
	if len(bars) != 2 || bars[0].X != plotLeft || bars[1].X != (plotLeft+plotRight)/2 || bars[0].Width != bars[1].Width {
		t.Errorf("half and twice the rate are drawn as %v", bars)
	}
}
