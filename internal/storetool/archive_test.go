package storetool

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/internal/encryption"
)

// blocksOfBackup returns the header of a new encrypted backup, and the blocks after it.
func blocksOfBackup(t *testing.T, key *encryption.Key) (blocks [][]byte) {
	var file bytes.Buffer
	err := WriteBackup(&file, "QM1", key, func(visit func(key, value []byte) error) (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			err = visit(fmt.Append(nil, "m", i), make([]byte, blockBytes))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	a, err := openArchive(&file)
	for block := a.cipher.header; err == nil && len(block) > 0; block, err = a.block() {
		blocks = append(blocks, block)
	}
	if err != nil || len(blocks) != 5 {
		t.Fatalf("it has %d blocks: %v", len(blocks), err)
	}
	return blocks
}

// Whoever changes a backup can work out its checksums again, but not its ciphertexts.
func TestAnEncryptedBackupCannotBeChangedWithoutItsKey(t *testing.T) {
	key := encryption.NewKey()
	b, other := blocksOfBackup(t, key), blocksOfBackup(t, key)
	for change, blocks := range map[string][][]byte{
		"":                       b,
		"a block left out":       {b[0], b[1], b[3], b[4]},
		"blocks swapped":         {b[0], b[2], b[1], b[3], b[4]},
		"cut short":              {b[0], b[1], b[2], b[3]},
		"a block after the end":  append(slices.Clone(b), b[1]),
		"another backup's block": {b[0], b[1], other[2], b[3], b[4]},
		"another broker's name":  {bytes.Replace(b[0], []byte("QM1"), []byte("QM2"), 1), b[1], b[2], b[3], b[4]},
	} {
		file := bytes.NewBufferString(archiveMagic)
		w := archiveWriter{to: file}
		for _, block := range append(slices.Clone(blocks), nil) {
			_ = w.write(append(make([]byte, lengthBytes), block...)) // A buffer takes all.
		}
		a, err := openArchive(file)
		if err == nil {
			err = a.unlock(encryption.Keys{Current: key})
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := a.read(func(_, _ []byte) error { return nil }); (err == nil) != (change == "") {
			t.Errorf("%q gave %v", change, err)
		}
	}
}
