package plugins

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk/host"
)

// NameRule says in words what [ValidName] accepts.
const NameRule = "a plugin's name is up to 64 lower-case letters, digits, _ and -, starting with a letter"

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)

// ValidName reports whether a plugin may be called name. Clients choose the prefixes of selectors, so a
// name must never be able to lead out of the plugin folder.
func ValidName(name string) bool { return namePattern.MatchString(name) }

var errNotInstalled = errors.New("it is not installed")

type identity struct {
	kind host.Kind
	name string
}

func (id identity) String() string { return fmt.Sprintf("%s plugin %q", id.kind, id.name) }

func (id identity) fileName() string {
	name := "graftmq-" + string(id.kind) + "-" + id.name
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return name
}

// identify undoes fileName.
func identify(file string) (identity, bool) {
	kind, name, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(file, "graftmq-"), ".exe"), "-")
	id := identity{host.Kind(kind), name}
	return id, slices.Contains(kinds, id.kind) && ValidName(name) && id.fileName() == file
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// A source is where a plugin's code is. A linked plugin has no command.
type source struct {
	mode    Mode
	command host.Command
}

// find looks afresh on every call, so that plugins can be installed and replaced while the broker runs.
func (h *Host) find(id identity) (source, error) {
	if !ValidName(id.name) {
		return source{}, fmt.Errorf("%w: %s", errNotInstalled, NameRule)
	}
	o := h.config.options(id)
	command := host.Command{Env: o.env, SHA256: o.sha256, SpareDir: h.config.DataDir}
	if h.config.Dir != "" && o.mode != Linked {
		command.Path = filepath.Join(h.config.Dir, id.fileName())
		if isFile(command.Path) {
			return source{Process, command}, nil
		}
	}
	if !h.config.Builtins.has(id) {
		return source{}, h.notInstalled(id)
	}
	if cmp.Or(o.mode, h.config.Mode) == Linked {
		if o.sha256 != "" {
			return source{}, fmt.Errorf("%w: its setting sha256 pins an executable, and the built-in would be linked in its place", errNotInstalled)
		}
		return source{mode: Linked}, nil
	}
	command.Path, command.Args = h.executable, []string{serveFlag, string(id.kind), id.name}
	return source{Process, command}, nil
}

func (h *Host) notInstalled(id identity) error {
	where := "in " + h.config.Dir
	if h.config.Dir == "" {
		where = "in a folder and set plugins.dir to that"
	}
	err := fmt.Errorf("%w: put the executable %s %s", errNotInstalled, id.fileName(), where)
	if id.kind == host.Selector {
		return fmt.Errorf("%w, or delete the subscriptions that use it, which DISPLAY SUB(*) SELECTOR shows", err)
	}
	if installed := h.installed(id.kind); len(installed) > 0 {
		err = fmt.Errorf("%w (installed: %s)", err, strings.Join(installed, ", "))
	}
	return err
}

// installed lists the names of a kind's plugins, built in or not.
func (h *Host) installed(kind host.Kind) []string {
	names := h.config.Builtins.names(kind)
	entries, _ := os.ReadDir(h.config.Dir) // A folder that is not there holds no plugins.
	for _, entry := range entries {
		if id, ok := identify(entry.Name()); ok && id.kind == kind && isFile(filepath.Join(h.config.Dir, entry.Name())) {
			names = append(names, id.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// warnOfMisnamedFiles names the files that look meant as plugins and will never be taken for any.
func (h *Host) warnOfMisnamedFiles() {
	entries, _ := os.ReadDir(h.config.Dir)
	for _, entry := range entries {
		path := filepath.Join(h.config.Dir, entry.Name())
		_, named := identify(entry.Name())
		switch {
		case entry.IsDir() || !strings.HasPrefix(strings.ToLower(entry.Name()), "graftmq-"):
		case !named:
			h.config.Log.Warn("a file in plugins.dir is not named as a plugin", "file", path,
				"want", identity{"{selector,storage,transport,auth}", "NAME"}.fileName()+"; "+NameRule)
		case !isFile(path):
			h.config.Log.Warn("a link in plugins.dir leads to no file", "file", path)
		}
	}
}
