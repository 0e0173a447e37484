package e2e_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/storetool"
)

type unwatched struct{}

func (unwatched) Found(string)       {}
func (unwatched) Step(string, int64) {}
func (unwatched) Advance(int)        {}

func verifyBackup(backup []byte) error {
	_, err := storetool.Tool{Watcher: unwatched{}}.VerifyBackup(bytes.NewReader(backup), int64(len(backup)))
	return err
}

func TestAnyChangeToABackupIsFound(t *testing.T) {
	var sound bytes.Buffer
	check(t, storetool.WriteBackup(&sound, "QM1", nil, func(visit func(key, value []byte) error) error {
		return visit([]byte("A"), []byte(`{"Format":1,"Name":"QM1"}`))
	}))
	backup := sound.Bytes()
	check(t, verifyBackup(backup))
	for at := range backup {
		flipped := slices.Clone(backup)
		flipped[at] ^= 1 << (at % 8)
		for how, changed := range map[string][]byte{"a flip": flipped, "a cut": backup[:at], "a byte too many": slices.Insert(slices.Clone(backup), at+1, 0)} {
			if verifyBackup(changed) == nil {
				t.Errorf("%s at byte %d is not found", how, at)
			}
		}
	}
}

func TestNewerBackupIsRefusedByName(t *testing.T) {
	const header = `{"Format":3}`
	block := append(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header...)
	block = binary.BigEndian.AppendUint32(block, crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)))
	if err := verifyBackup(append([]byte("GraftMQ backup\n"), block...)); err == nil || !strings.Contains(err.Error(), "in format 3") {
		t.Fatalf("got %v", err)
	}
}
