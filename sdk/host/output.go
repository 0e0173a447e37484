package host

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
)

// maxLineBytes is where a line without an end is broken.
const maxLineBytes = 64 << 10

// A lineWriter hands over what is written to it line by line.
type lineWriter struct {
	handle  func(line string)
	partial []byte
}

func newLineWriter(handle func(line string)) *lineWriter { return &lineWriter{handle: handle} }

func (w *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.partial = append(w.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(w.partial) >= maxLineBytes {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if line := strings.TrimRight(string(w.partial), " \t\r\n"); line != "" {
		w.handle(line)
	}
	w.partial = w.partial[:0]
}

// An output turns what a plugin prints into records of the broker's log.
type output struct {
	log *slog.Logger

	mu sync.Mutex
	// last is the plain line most likely to explain a crash: the head of a Go traceback, or else the latest.
	last    string
	crashed bool
}

func (o *output) logStdout(line string) {
	if !o.logRecord(line) {
		o.log.Info(line)
	}
}

func (o *output) logStderr(line string) {
	if o.logRecord(line) {
		return
	}
	o.log.Warn(line)
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.crashed {
		o.last = line
		o.crashed = strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	}
}

func (o *output) lastWords() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last == "" {
		return ""
	}
	return "; it printed: " + strings.ToValidUTF8(o.last[:min(len(o.last), 300)], "")
}

// logRecord logs a line in the form of slog's JSON handler, and reports whether it was one.
func (o *output) logRecord(line string) bool {
	var level slog.Level
	var levelled bool
	var message string
	var attrs []slog.Attr
	for _, attr := range members([]byte(line)) {
		switch {
		case attr.Key == slog.TimeKey && message == "":
		case attr.Key == slog.LevelKey && !levelled:
			levelled = true
			_ = level.UnmarshalText([]byte(attr.Value.String())) // An unknown level is INFO.
		case attr.Key == slog.MessageKey && message == "":
			message = attr.Value.String()
		default:
			attrs = append(attrs, attr)
		}
	}
	if message != "" {
		o.log.LogAttrs(context.Background(), level, message, attrs...)
	}
	return message != ""
}

// members returns those of a JSON object in their order, and none for other text.
func members(object []byte) (attrs []slog.Attr) {
	if !bytes.HasPrefix(object, []byte("{")) || !json.Valid(object) {
		return nil
	}
	// The text is valid, so decoding cannot fail.
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, _ = decoder.Token()
	for decoder.More() {
		key, _ := decoder.Token()
		var raw json.RawMessage
		_ = decoder.Decode(&raw)
		attrs = append(attrs, slog.Attr{Key: key.(string), Value: attrValue(raw)})
	}
	return attrs
}

func attrValue(raw json.RawMessage) slog.Value {
	if group := members(raw); group != nil {
		return slog.GroupValue(group...)
	}
	if integer, err := json.Number(raw).Int64(); err == nil {
		return slog.Int64Value(integer)
	}
	var value any
	_ = json.Unmarshal(raw, &value) // A number out of range stays nil.
	return slog.AnyValue(value)
}
