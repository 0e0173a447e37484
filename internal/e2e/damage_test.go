package e2e_test

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func readFolder(t *testing.T, folder string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path], err = os.ReadFile(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestDamagedStoreIsNamedAndLeftAlone(t *testing.T) {
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		b := brokertest.Start(t, brokertest.Options{Binary: true, MQSC: "DEFINE QLOCAL(Q) DEFPSIST(YES)"})
		for _, body := range []string{"the first payment", "the second payment"} {
			if got := b.CLI("", "put", "Q", body); got.Status != 0 {
				t.Fatal(got)
			}
		}
		// A killed broker with its store linked leaves the log as it is. A child would close it in good order.
		b.Kill()
		b.Options.Mode = mode

		files := readFolder(t, b.DataDir)
		var path string
		for name, content := range files {
			if bytes.Contains(content, []byte("first payment")) {
				path = name
			}
		}
		sound := files[path]
		files[path] = bytes.Replace(sound, []byte("first payment"), []byte("worst payment"), 1)
		if err := os.WriteFile(path, files[path], 0o600); err != nil {
			t.Fatal(err)
		}

		err := b.TryStart()
		for _, want := range []string{"exit status 1", "damaged", filepath.Base(path), "store salvage"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v; want %q in it", err, want)
			}
		}
		if !maps.EqualFunc(readFolder(t, b.DataDir), files, bytes.Equal) {
			t.Error("the refused start has changed the data folder")
		}

		if err := os.WriteFile(path, sound, 0o600); err != nil {
			t.Fatal(err)
		}
		b.Start()
		if got := b.CLI("", "get", "Q"); got.Stdout != "the first payment\nthe second payment\n" {
			t.Errorf("after the repair: got %+v", got)
		}
	})
}
