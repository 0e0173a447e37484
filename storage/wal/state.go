package wal

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
)

const (
	stateName     = "state"
	lockName      = "lock"
	formatVersion = 1
)

var magic = [8]byte{'G', 'r', 'a', 'f', 't', 'W', 'A', 'L'}

// state is the content of the state file, big-endian, before its CRC32C. Every format starts with the
// first two fields and ends with that checksum. It fits in a sector, so it is overwritten in place, which
// is atomic and works on a full disk.
type state struct {
	Magic   [8]byte
	Version uint32
	Seed    uint32
	// Epoch is 0 until the other files have been created.
	Epoch uint64
	// Sequence is the last commit when the store was last acquired or closed.
	Sequence uint64
	// Clean means closed with no write in doubt, so that no record can be torn.
	Clean bool
}

func (st state) seed() seed { return seed(st.Seed) }

func (st state) encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, st) // A struct of fixed size always encodes.
	return binary.BigEndian.AppendUint32(data, seed(0).sum(data))
}

func (st state) save(c config) error {
	return c.disk.update(c.path(stateName), 0, func(f *os.File) error { return c.disk.writeAt(f, st.encode(), 0) })
}

func loadState(path string) (st state, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return st, err
	}
	sumAt := len(data) - 4
	if sumAt < len(magic)+4 || [8]byte(data) != magic || binary.BigEndian.Uint32(data[sumAt:]) != seed(0).sum(data[:sumAt]) {
		return st, damaged(path, "its checksum does not match")
	}
	if version := binary.BigEndian.Uint32(data[len(magic):]); version > formatVersion {
		return st, newerFormat(path, version, formatVersion)
	}
	if _, err := binary.Decode(data[:sumAt], binary.BigEndian, &st); err != nil {
		return st, damaged(path, "%v", err)
	}
	return st, nil
}

// loadOrCreateState makes a new store in a folder that has none. The state file comes first, so a store
// whose creation was interrupted is never confused with one that has lost a file.
func loadOrCreateState(c config) (state, error) {
	path := c.path(stateName)
	st, err := loadState(path)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{tableName, sumsName, logName} {
			if _, err := os.Stat(c.path(name)); err == nil {
				return st, damaged(path, "the file is missing, though %s exists", name)
			}
		}
		st = state{Magic: magic, Version: formatVersion, Seed: rand.Uint32()}
		err = c.disk.createFile(path, st.encode())
	}
	if err != nil || st.Epoch > 0 {
		return st, err
	}
	if err := createTable(c, st.seed()); err != nil {
		return st, err
	}
	if err := c.disk.makeDir(c.path(logName)); err != nil {
		return st, err
	}
	return st, os.WriteFile(segmentPath(c.path(logName), 1), nil, fileMode)
}
