// Package scaffold writes the Go module that `graftmq plugin new` starts an author with.
package scaffold

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/graftmq/graftmq/sdk/host"
)

//go:embed templates
var templates embed.FS

// A Plugin says what to write.
type Plugin struct {
	Kind host.Kind
	Name string
	// SDK is a checkout of GraftMQ's source. If empty, it is the one that this program was built from.
	SDK string
}

// Executable is what the plugin must be called for a broker to find it.
func (p Plugin) Executable() string { return "graftmq-" + string(p.Kind) + "-" + p.Name }

// TestCommand runs the conformance suite on the plugin, in its folder.
func (p Plugin) TestCommand() string {
	command := "graftmq plugin test ./" + p.Executable()
	if p.Kind != host.Storage {
		command += " --samples samples.jsonl"
	}
	return command
}

// Write makes the module in dir. It overwrites nothing, and writes nothing unless it can write it all.
func (p Plugin) Write(ctx context.Context, dir string) error {
	files, err := p.moduleFiles(ctx)
	if err != nil {
		return err
	}
	for _, pattern := range []string{"templates/*.tmpl", "templates/" + string(p.Kind) + "/*.tmpl"} {
		sources, _ := fs.Glob(templates, pattern) // The patterns are well formed.
		for _, source := range sources {
			var text bytes.Buffer
			if err := template.Must(template.ParseFS(templates, source)).Execute(&text, p); err != nil {
				return err
			}
			files[strings.TrimSuffix(path.Base(source), ".tmpl")] = text.Bytes()
		}
	}
	for name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s is not empty, and nothing was written; choose another --dir", dir)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
