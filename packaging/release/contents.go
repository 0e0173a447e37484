package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// A file is one entry of an archive.
type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// manualFiles are what every archive has beside the program.
func manualFiles(clone fs.FS) ([]file, error) {
	var files []file
	for _, root := range []string{"README.md", "docs", "configs", "packaging/graftmq.service"} {
		err := fs.WalkDir(clone, root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(clone, path)
			files = append(files, file{path, 0o644, content})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// licences joins the licence files in the modules' folders, as most of them demand of whoever ships a binary.
func licences(folders map[string]string) (file, error) {
	all := file{name: "LICENSES.txt", mode: 0o644}
	for _, module := range slices.Sorted(maps.Keys(folders)) {
		entries, err := os.ReadDir(folders[module])
		if err != nil {
			return all, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !licenceName.MatchString(entry.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(folders[module], entry.Name()))
			if err != nil {
				return all, err
			}
			all.content = fmt.Appendf(all.content, "==== %s: %s\n\n%s\n", module, entry.Name(), text)
		}
	}
	return all, nil
}
