package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"
	"testing/fstest"
)

func TestArchivesHoldTheProgramAndTheManual(t *testing.T) {
	files, err := manualFiles(os.DirFS("../.."))
	if err != nil {
		t.Fatal(err)
	}
	files = append(files, file{"graftmq", 0o755, []byte("program")})
	for system, want := range map[string]string{"linux": "v1.tar.gz", "windows": "v1.zip"} {
		name, archive, err := pack("v1", system, files)
		if err != nil || name != want {
			t.Fatalf("%s: got %s, %v", system, name, err)
		}
		var unpacked fs.FS
		if system == "windows" {
			unpacked, err = zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
		} else {
			unpacked, err = untar(archive)
		}
		if err != nil {
			t.Fatal(err)
		}
		if content, err := fs.ReadFile(unpacked, "v1/graftmq"); string(content) != "program" {
			t.Errorf("%s: the program is %q, %v", name, content, err)
		}
		for path, mode := range map[string]fs.FileMode{"v1/graftmq": 0o755, "v1/docs/install.md": 0o644, "v1/packaging/graftmq.service": 0o644} {
			if info, err := fs.Stat(unpacked, path); err != nil || info.Mode() != mode {
				t.Errorf("%s: %s is %v, %v", name, path, info, err)
			}
		}
	}
}

func untar(archive []byte) (fs.FS, error) {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files, reader := fstest.MapFS{}, tar.NewReader(plain)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(reader)
		if err != nil {
			return nil, err
		}
		files[header.Name] = &fstest.MapFile{Data: content, Mode: header.FileInfo().Mode()}
	}
}
