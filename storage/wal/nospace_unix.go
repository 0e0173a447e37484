//go:build unix

package wal

import "syscall"

var noSpaceErrors = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}
