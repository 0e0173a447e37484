package main

import (
	"slices"
	"testing"
)

func TestCheckerNoticesLossRepetitionAndDamage(t *testing.T) {
	f := newFeed(workload{})
	var bodies [][]byte
	for body := range f.bodies(1) {
		if bodies = append(bodies, slices.Clone(body)); len(bodies) == 2 {
			f.finish()
		}
	}
	for name, test := range map[string]struct {
		bodies [][]byte
		whole  bool
	}{
		"all":      {bodies, true},
		"lost":     {[][]byte{bodies[0], bodies[2]}, false},
		"repeated": {[][]byte{bodies[0], bodies[0], bodies[1], bodies[2]}, false},
		"cut":      {[][]byte{bodies[0], bodies[1][:100], bodies[2]}, false},
		"no end":   {bodies[:2], false},
	} {
		var c checker
		var last bool
		var err error
		for _, body := range test.bodies {
			if last, err = c.take(body); err != nil {
				break
			}
		}
		if last != test.whole {
			t.Errorf("%s: reached the last = %v, with error %v", name, last, err)
		}
	}
}
