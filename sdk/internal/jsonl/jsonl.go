// Package jsonl reads the files of samples that the conformance suites are given.
package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"unicode/utf8"
)

// Read decodes each line of a file that is not blank as a Line, and converts it. Numbers in untyped fields
// are of type [json.Number]. Errors name the file and the line.
func Read[Line, T any](path string, convert func(Line) (T, error)) ([]T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var all []T
	for i, text := range bytes.Split(data, []byte("\n")) {
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(text) == 0 {
			continue
		}
		var line Line
		var converted T
		if err = decode(text, &line); err == nil {
			converted, err = convert(line)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		all = append(all, converted)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no samples", path)
	}
	return all, nil
}

func decode(text []byte, into any) error {
	if !utf8.Valid(text) {
		return errors.New("the text is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("want one JSON object a line: %w", err)
	}
	if decoder.InputOffset() != int64(len(text)) {
		return errors.New("want one JSON object a line, and nothing after it")
	}
	return nil
}
