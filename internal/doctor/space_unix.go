//go:build unix

package doctor

import "syscall"

func freeSpace(folder string) (uint64, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(folder, &stat)
	return stat.Bavail * uint64(stat.Bsize), err
}
