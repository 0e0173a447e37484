package body

import (
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/tidwall/gjson"
)

func parseJSON(text string) (ref.Val, bool) {
	// Depth comes first, because the validator recurses.
	if tooDeep(text) || !gjson.Valid(text) {
		return nil, false
	}
	return (&jsonPart{text: text}).open(), true
}

func tooDeep(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") <= MaxDepth {
		return false
	}
	depth, inString := 0, false
	for i := 0; i < len(text) && depth <= MaxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > MaxDepth
}

// A jsonPart is a valid JSON value that stays text until a filter reads it.
type jsonPart struct {
	text   string
	opened ref.Val
}

func (p *jsonPart) open() ref.Val {
	if p.opened == nil {
		p.opened = decode(gjson.Parse(p.text))
	}
	return p.opened
}

// decode goes one level deep.
func decode(json gjson.Result) ref.Val {
	switch {
	case json.IsObject():
		members := map[string]any{}
		for key, member := range json.ForEach {
			members[key.Str] = &jsonPart{text: member.Raw}
		}
		return newObject(members)
	case json.IsArray():
		var items []any
		for _, item := range json.ForEach {
			items = append(items, &jsonPart{text: item.Raw})
		}
		return types.NewDynamicList(adapter{}, items)
	case json.Type == gjson.Number:
		return number(json)
	}
	return types.DefaultTypeAdapter.NativeToValue(json.Value())
}

// number keeps every digit of an integer that fits in 64 bits, signed or not.
func number(json gjson.Result) ref.Val {
	if !strings.ContainsAny(json.Raw, ".eE") {
		if i, err := strconv.ParseInt(json.Raw, 10, 64); err == nil {
			return types.Int(i)
		}
		if u, err := strconv.ParseUint(json.Raw, 10, 64); err == nil {
			return types.Uint(u)
		}
	}
	return types.Double(json.Num)
}
