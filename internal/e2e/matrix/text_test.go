package matrix_test

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// typedHeaders writes properties as the manual says for protocols whose headers are text.
func typedHeaders(properties map[string]any) map[string]string {
	headers := map[string]string{}
	for name, value := range properties {
		switch value := value.(type) {
		case int64:
			headers[name+":int"] = fmt.Sprint(value)
		case float64:
			headers[name+":float"] = fmt.Sprint(value)
		case bool:
			headers[name+":bool"] = fmt.Sprint(value)
		case []byte:
			headers[name+":bytes"] = hex.EncodeToString(value)
		case string:
			headers[name] = value
		}
	}
	return headers
}

func typedProperties(t *testing.T, headers map[string]string) map[string]any {
	properties := map[string]any{}
	for header, text := range headers {
		var err error
		switch name, kind, _ := strings.Cut(header, ":"); kind {
		case "int":
			properties[name], err = strconv.ParseInt(text, 10, 64)
		case "float":
			properties[name], err = strconv.ParseFloat(text, 64)
		case "bool":
			properties[name], err = strconv.ParseBool(text)
		case "bytes":
			properties[name], err = hex.DecodeString(text)
		default:
			properties[header] = text
		}
		must(t, err)
	}
	return properties
}
