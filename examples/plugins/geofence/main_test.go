package main

import (
	"fmt"
	"testing"

	"github.com/graftmq/graftmq/sdk/selectortest"
)

func TestConformance(t *testing.T) {
	samples, err := selectortest.ReadSamples("samples.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	selectortest.Run(t, newSelector, nil, samples)
}

func TestErrorsNameTheColumn(t *testing.T) {
	for text, want := range map[string]string{
		"near 5km of 1,2":         "column 1: want within or outside",
		"within 5 yd of 1,2":      "column 10: want m, km or mi",
		"within -5km of 1,2":      "column 8: want a distance, such as 5km",
		"within 5km of 1":         "column 16: want a comma",
		"within 5km of 1,181":     "column 17: want a longitude from -180 to 180",
		"within 5km of 1,2 or so": "column 19: want nothing more",
	} {
		if _, err := parse(text); fmt.Sprint(err) != want {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}
