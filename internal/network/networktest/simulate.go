package networktest

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Simulate runs a test with a new network, on a simulated clock. It leaves the process with one thread, since the race
// detector can crash when two fire that clock's timers at once (go.dev/issue/78156).
func Simulate(t *testing.T, test func(t *testing.T, net *Network)) {
	runtime.GOMAXPROCS(1)
	synctest.Test(t, func(t *testing.T) { test(t, New(t)) })
}
