//go:build !linux

package pgtest

import "os/exec"

// Elsewhere tests do not run as root.

func dropPrivileges(*exec.Cmd) error { return nil }

func handOver(string) error { return nil }
