//go:build unix

package main

import (
	"syscall"
	"time"
)

// ownCPU is the processor time that this process, and so every client, has used.
func ownCPU() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
