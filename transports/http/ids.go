package rest

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
)

// A version is that of IBM's API: "1", "2" or "3".
type version string

const (
	v3 version = "3"

	idPrefix = "ID:"
	// mqIDBytes is the length of MQ's ids, and of those that the broker gives.
	mqIDBytes           = 24
	maxCorrelationRunes = 256
	// textCorrelation is the annotation on a message whose correlation id is text that happens to be mqIDBytes long.
	textCorrelation = "http.text-correlation"
)

func (v version) formatID(id []byte) string {
	if v == v3 && len(id) > 0 {
		return idPrefix + hex.EncodeToString(id)
	}
	return hex.EncodeToString(id)
}

// parseID takes any length, since other protocols' ids have any. Nothing but zeros is MQ's way to say "none".
func parseID(text string) ([]byte, error) {
	id, err := hex.DecodeString(strings.TrimPrefix(text, idPrefix))
	if err != nil || text == idPrefix {
		return nil, fmt.Errorf("%.60q is not an id in pairs of hexadecimal digits", text)
	}
	if len(bytes.Trim(id, "\x00")) == 0 {
		return nil, nil
	}
	return id, nil
}

// isTextID reports whether a correlation id, as a client wrote it, is the application's own string.
func (v version) isTextID(text string) bool {
	return v == v3 && text != "" && !strings.HasPrefix(text, idPrefix)
}

func (v version) parseCorrelationID(text string) ([]byte, error) {
	if !v.isTextID(text) {
		return parseID(text)
	}
	if utf8.RuneCountInString(text) > maxCorrelationRunes {
		return nil, fmt.Errorf("%.60q... is longer than %d characters", text, maxCorrelationRunes)
	}
	return []byte(text), nil
}

// formatCorrelationID takes one of mqIDBytes for a request's message id, which a reply must show as the request did.
func (v version) formatCorrelationID(m *sdk.Message) string {
	text := string(m.CorrelationID)
	_, isText := m.Annotations[textCorrelation]
	if (isText || len(text) != mqIDBytes) && v.isTextID(text) && fitsHeader(text) && utf8.RuneCountInString(text) <= maxCorrelationRunes {
		return text
	}
	return v.formatID(m.CorrelationID)
}
