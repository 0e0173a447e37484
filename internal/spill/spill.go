// Package spill is the folder where a broker keeps the non-persistent messages that do not fit in memory. Its files are
// written once, never synced, and discarded when the broker stops or starts.
package spill

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"

	"github.com/graftmq/graftmq/internal/disk"
)

// A Folder holds numbered files. It is safe for concurrent use. A nil Folder has no room.
type Folder struct {
	parent, path string
	limit        int
	// cipher is nil unless the files are encrypted.
	cipher *disk.Cipher
}

// New returns a folder of its own under parent/spill. That is made with its first file.
func New(parent string, limit int) *Folder {
	return &Folder{parent: parent, path: filepath.Join(parent, "spill", rand.Text()), limit: limit}
}

// NewEncrypted is like [New] for files that are encrypted, with a key that ends with the process.
func NewEncrypted(parent string, limit int) *Folder {
	f := New(parent, limit)
	f.cipher = disk.NewCipher()
	return f
}

// DiscardEarlier removes what earlier brokers have left. It is for one that owns the store, and has spilled nothing yet.
func (f *Folder) DiscardEarlier() error { return os.RemoveAll(filepath.Dir(f.path)) }

// Discard removes the folder's files. Any that stay go with the next [Folder.DiscardEarlier].
func (f *Folder) Discard() {
	if f != nil {
		_ = os.RemoveAll(f.path)
	}
}

// Room returns how many bytes the files may take in all, given that they take so many now. That is at most a quarter of
// what the disk would have free without them, so that the rest is there for persistent messages.
func (f *Folder) Room(used int) int {
	if f == nil {
		return 0
	}
	free, err := disk.Free(f.parent)
	if err != nil {
		return 0
	}
	return int(min(uint64(f.limit), (free+uint64(used))/4))
}

func (f *Folder) name(file uint64) string { return filepath.Join(f.path, strconv.FormatUint(file, 10)) }

// Write makes a file, or leaves none. Each call needs a new number, and may overwrite data.
func (f *Folder) Write(file uint64, data []byte) error {
	if f.cipher != nil {
		f.cipher.Apply(data, data, file, 0)
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	opened, err := os.OpenFile(f.name(file), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = opened.Write(writeDirectly(opened, data))
	if err = cmp.Or(err, opened.Close()); err != nil {
		f.Remove(file)
	}
	return err
}

// Read returns part of a file.
func (f *Folder) Read(file uint64, offset, length int) ([]byte, error) {
	opened, err := os.Open(f.name(file))
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data := make([]byte, length)
	if _, err = opened.ReadAt(data, int64(offset)); err == nil && f.cipher != nil {
		f.cipher.Apply(data, data, file, offset)
	}
	return data, err
}

// Remove removes a file. One that cannot be removed goes with [Folder.Discard].
func (f *Folder) Remove(file uint64) { _ = os.Remove(f.name(file)) }
