package selectors_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/field"
)

func manual(t *testing.T) string {
	page, err := os.ReadFile("../docs/selectors.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// Each example is tried on the properties and body that the page last showed.
func TestExamplesInTheManual(t *testing.T) {
	engines := map[string][]sdk.Selector{"sql92": {standard(t), extended(t)}, "cel": {extended(t)}}
	m := sdk.Message{Topic: "shop/orders", Priority: 4, Persistent: true, Properties: props{}}
	block, examples := "", 0
	for line := range strings.Lines(manual(t)) {
		line = strings.TrimSpace(line)
		switch language, isFence := strings.CutPrefix(line, "```"); {
		case isFence:
			block = language
		case block == "json" || block == "xml":
			m.Body = []byte(line)
		case block == "properties":
			for name, raw := range decode[map[string]json.RawMessage](t, []byte(line)) {
				m.Properties[name] = decode[any](t, raw)
				if number, ok := m.Properties[name].(float64); ok {
					m.Properties[name] = int64(number)
				}
			}
		default:
			for _, engine := range engines[block] {
				text, want, _ := strings.Cut(line, " -> ")
				expect(t, engine, new(m), strings.ReplaceAll(want, " ", ""), text)
				examples++
			}
		}
	}
	if examples < 30 {
		t.Errorf("only %d examples were found", examples)
	}
}

func TestTheManualListsEveryHeader(t *testing.T) {
	page := manual(t)
	for _, name := range field.HeaderNames("") {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
}
