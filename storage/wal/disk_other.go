//go:build !linux

package wal

import (
	"math"
	"os"
)

func syncData(f *os.File) error { return f.Sync() }

func allocate(f *os.File, from, to int64) error { return writeZeros(f, from, to) }

func capacity(string) int64 { return math.MaxInt64 }
