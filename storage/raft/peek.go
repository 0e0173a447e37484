package raft

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/wal"
)

// Peek is [wal.Peek] for one member's copy, which may be behind its group's.
func Peek(ctx context.Context, env sdk.Environment, key []byte) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(env.DataDir, promotedName)); !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("the member's copy is about to be replaced")
	}
	env.DataDir = filepath.Join(env.DataDir, copyName)
	return wal.Peek(ctx, env, dataKey(key))
}
