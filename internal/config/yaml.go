package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases can multiply a file's size, or contain themselves.
const (
	maxFileDepth = 16
	maxFileKeys  = 10_000
)

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

// readFile flattens a YAML file into dotted keys. It works on the syntax tree, which has the line numbers and
// each value as it was written.
func readFile(path string) (layer, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings: %w", err)
	}
	file := yamlFile{path: path}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return file.entries, nil
		} else if err != nil {
			if tabIndent.Match(content) {
				err = fmt.Errorf("%w; YAML is indented with spaces, not tabs", err)
			} else if before, _, found := bytes.Cut(content, []byte("\u00a0")); found {
				err = fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space", err, bytes.Count(before, []byte("\n"))+1)
			}
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
			return nil, fmt.Errorf(`%s:%d: expected settings in the form "key: value"`, path, root.Line)
		}
		if err := file.addSection("", root); err != nil {
			return nil, err
		}
	}
}

type yamlFile struct {
	path    string
	entries layer
	visited int
}

func (f *yamlFile) addSection(prefix string, section *yaml.Node) error {
	for pair := range slices.Chunk(section.Content, 2) {
		key, value := prefix+pair[0].Value, resolve(pair[1])
		entry := Entry{Key: key, Value: value.Value, Source: fmt.Sprintf("%s:%d", f.path, pair[0].Line)}
		f.visited++
		var err error
		switch {
		case f.visited > maxFileKeys || strings.Count(key, ".") > maxFileDepth:
			err = entry.Errorf("the file has more than %d keys or %d levels", maxFileKeys, maxFileDepth)
		case pair[0].Tag == "!!merge":
			err = entry.Errorf("merge keys are not supported; write the settings out")
		case value.Tag == "!!null":
			// An empty value keeps the default, like a section whose lines are all commented out.
		case value.Kind == yaml.MappingNode:
			err = f.addSection(key+".", value)
		case value.Kind == yaml.SequenceNode:
			err = f.addList(entry, value)
		default:
			err = f.add(entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) addList(entry Entry, list *yaml.Node) error {
	var items []string
	for _, item := range list.Content {
		if item = resolve(item); item.Kind != yaml.ScalarNode || strings.Contains(item.Value, ",") {
			return entry.Errorf("the item on line %d is not a plain value without a comma", item.Line)
		}
		items = append(items, item.Value)
	}
	entry.Value = strings.Join(items, ",")
	return f.add(entry)
}

func (f *yamlFile) add(entry Entry) error {
	if i := slices.IndexFunc(f.entries, func(e Entry) bool { return e.Key == entry.Key }); i >= 0 {
		return entry.Errorf("already set at %s", f.entries[i].Source)
	}
	f.entries = append(f.entries, entry)
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
