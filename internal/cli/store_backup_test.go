package cli

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestBackupSparesAFileThatAppearsMeanwhile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "backup")
	err := createWhole(path, func(io.Writer) error { return os.WriteFile(path, []byte("another"), 0o600) })
	kept, _ := os.ReadFile(path)
	left, _ := os.ReadDir(dir)
	if err == nil || string(kept) != "another" || len(left) != 1 {
		t.Errorf("got %v, with %q in the file and %v in the folder", err, kept, left)
	}
}
