package spill

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"
)

func TestAFileReadsBackWholeWhateverItsLengthAndAddress(t *testing.T) {
	folder, noise := New(t.TempDir(), 1<<30), make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for file, data := range [][]byte{noise[:100], noise[:1<<20], noise[:1<<20+100], noise[1:]} {
		if err := folder.Write(uint64(file), data); err != nil {
			t.Fatal(err)
		}
		if got, err := folder.Read(uint64(file), 0, len(data)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("file %d differs, or an error: %v", file, err)
		}
	}
}

func TestAnEncryptedFileShowsNothingAndReadsBackFromAnyOffset(t *testing.T) {
	folder, text := NewEncrypted(t.TempDir(), 1<<30), bytes.Repeat([]byte("a secret "), 100_000)
	var files [2][]byte
	for file := range files {
		err := folder.Write(uint64(file), bytes.Clone(text))
		if err == nil {
			files[file], err = os.ReadFile(folder.name(uint64(file)))
		}
		if err != nil || len(files[file]) != len(text) || bytes.Contains(files[file], []byte("a secret")) {
			t.Fatalf("file %d has the text or another length, or an error: %v", file, err)
		}
	}
	if bytes.Contains(files[1], files[0][len(text)/2:][:16]) {
		t.Error("two files are encrypted alike")
	}
	for _, offset := range []int{0, 1, 15, 16, 17, 4095, len(text) - 40} {
		if got, err := folder.Read(1, offset, 40); err != nil || !bytes.Equal(got, text[offset:][:40]) {
			t.Errorf("at %d it has %q: %v", offset, got, err)
		}
	}
}
