package main

import (
	"testing"

	"github.com/graftmq/graftmq/sdk/transporttest"
)

func TestConformance(t *testing.T) {
	samples, err := transporttest.ReadSamples("samples.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	transporttest.Run(t, newTransport, nil, samples)
}
