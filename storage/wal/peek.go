package wal

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/graftmq/graftmq/sdk"
)

// Peek returns the value that a key had at some commit since the last request to purge, or nil if it had none. It reads
// a few pages of the store in env.DataDir, takes no lock, and changes nothing. After an error the value is not known.
func Peek(_ context.Context, env sdk.Environment, key []byte) ([]byte, error) {
	dir := env.DataDir
	if owesPurge(dir) {
		return nil, errors.New("the table may be older than the last request to purge")
	}
	st, err := loadState(filepath.Join(dir, stateName))
	if err != nil {
		return nil, err
	}
	f, err := openTableFiles(tablePath(dir, tableName), tablePath(dir, sumsName), os.O_RDONLY, st.seed())
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.close() }() // Nothing was written.
	h, err := f.readHead()
	if err != nil {
		return nil, err
	}
	value, err := (&reader{version: f.version(h.Meta)}).lookUp(key)
	return bytes.Clone(value), err
}
