package telemetry

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/trace"
)

// A sampler decides as the SDK's standard ones do. Those take 3% of a busy broker's time, and the SDK does not hand
// out the one that it has read from the environment.
type sampler struct {
	followsParent bool
	share         float64
}

// takes is given the low half of a trace's id.
func (s *sampler) takes(low uint64) bool { return low>>1 < uint64(s.share*(1<<63)) }

func (s *sampler) takesChildOf(parent trace.SpanContext) bool {
	if s.followsParent {
		return parent.IsSampled()
	}
	id := parent.TraceID()
	return s.takes(binary.BigEndian.Uint64(id[8:]))
}

func samplerFromEnvironment() (s *sampler, err error) {
	name := cmp.Or(choice("OTEL_TRACES_SAMPLER"), "parentbased_always_on")
	root, followsParent := strings.CutPrefix(name, "parentbased_")
	s = &sampler{followsParent: followsParent}
	switch root {
	case "always_on":
		s.share = 1
	case "always_off":
	case "traceidratio":
		text := cmp.Or(choice("OTEL_TRACES_SAMPLER_ARG"), "1")
		s.share, err = strconv.ParseFloat(text, 64)
		if inRange := s.share >= 0 && s.share <= 1; err != nil || !inRange {
			return nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q; use a share from 0 to 1, such as 0.01", text)
		}
	default:
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %q; use always_on, always_off or traceidratio, perhaps after parentbased_", name)
	}
	return s, nil
}
