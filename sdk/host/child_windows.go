package host

import (
	"os"
	"syscall"
)

// ownProcessGroup keeps the console's Ctrl-C from a plugin, in whatever language.
func ownProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// killProcessGroup leaves the real plugin behind a wrapper to exit when its standard input ends.
func killProcessGroup(process *os.Process) {
	_ = process.Kill() // An error means that it is gone.
}
