package encryption

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"github.com/graftmq/graftmq/internal/config"
)

// ErrKey means that a store or a backup needs another key than those that were given.
var ErrKey = errors.New("wrong or missing key")

// Keys are those that the settings name. Either may be nil.
type Keys struct {
	// Current encrypts all that is written.
	Current *Key
	// Previous only decrypts what was written before a rotation.
	Previous *Key
}

// LoadKeys reads the keys' files.
func LoadKeys(c *config.Config, log *slog.Logger) (k Keys, err error) {
	if k.Current, err = loadKey(c, config.KeyFileKey, c.Encryption.KeyFile, log); err != nil {
		return k, err
	}
	k.Previous, err = loadKey(c, config.PreviousKeyFileKey, c.Encryption.PreviousKeyFile, log)
	return k, err
}

func loadKey(c *config.Config, setting, path string, log *slog.Logger) (*Key, error) {
	if path == "" {
		return nil, nil
	}
	entry := c.Entry(setting)
	file, err := os.Open(path)
	if err != nil {
		return nil, entry.Errorf("%w", err)
	}
	defer file.Close()
	key, err := parseKey(file)
	if err != nil {
		return nil, entry.Errorf("%s: %w", path, err)
	}
	// These are no errors, since Docker and Kubernetes mount a secret for all to read, in a container that has one user.
	const othersMayRead = 0o004
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Mode()&othersMayRead != 0 && runtime.GOOS != "windows" {
		log.Warn("every user of this machine may read the store's key; give its file the mode 600", "file", path)
	}
	if isWithin(path, c.DataDir) {
		log.Warn("the store's key is in the data folder, so whoever copies that folder can read the store; move the key", "file", path)
	}
	return key, nil
}

func isWithin(path, dir string) bool {
	path, pathErr := filepath.Abs(path)
	dir, dirErr := filepath.Abs(dir)
	relative, err := filepath.Rel(dir, path)
	return errors.Join(pathErr, dirErr, err) == nil && filepath.IsLocal(relative)
}

// CheckCurrent refuses a previous key that comes alone, since what it decrypts would be written unencrypted.
func (k Keys) CheckCurrent() error {
	if k.Current == nil && k.Previous != nil {
		return fmt.Errorf("%s is set, and %s is not; set that to the file that has the new key", config.PreviousKeyFileKey, config.KeyFileKey)
	}
	return nil
}

// Find returns the key with that id. what is "the store" or "the backup", for the error.
func (k Keys) Find(what, id string) (*Key, error) {
	for _, key := range []*Key{k.Current, k.Previous} {
		if key != nil && key.id == id {
			return key, nil
		}
	}
	if k.Current == nil {
		return nil, fmt.Errorf("%w: %s is encrypted with key %s; set %s to the file that has it", ErrKey, what, id, config.KeyFileKey)
	}
	return nil, fmt.Errorf("%w: %s is encrypted with key %s, but %s has key %s; name the right file there or, to move to the new key, in %s",
		ErrKey, what, id, config.KeyFileKey, k.Current.id, config.PreviousKeyFileKey)
}
