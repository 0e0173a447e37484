//go:build unix

package host

import (
	"os"
	"syscall"
)

// ownProcessGroup keeps the terminal's Ctrl-C from a plugin, in whatever language.
func ownProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// killProcessGroup also reaches the real plugin behind a wrapper script. Errors mean that nothing was left.
func killProcessGroup(process *os.Process) {
	_ = syscall.Kill(-process.Pid, syscall.SIGKILL)
	_ = process.Kill()
}
