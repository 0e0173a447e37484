package explain

import (
	"fmt"
	"strconv"

	"github.com/graftmq/graftmq/sdk"
)

// A Request is a send in a form that survives JSON, which would lose the types of properties and mend bad UTF-8.
type Request struct {
	// As, if set, is the user whose send it is, instead of the caller.
	As         string
	Send       sdk.Send
	Topic      []byte
	Properties []property
}

type property struct {
	Name  []byte
	Type  string
	Value []byte
}

// NewRequest packs a send.
func NewRequest(send sdk.Send, as string) Request {
	r := Request{As: as, Send: send, Topic: []byte(send.Message.Topic)}
	r.Send.Message.Topic, r.Send.Message.Properties = "", nil
	for name, value := range send.Message.Properties {
		text, isBytes := value.([]byte)
		if !isBytes {
			text = fmt.Append(nil, value)
		}
		r.Properties = append(r.Properties, property{[]byte(name), fmt.Sprintf("%T", value), text})
	}
	return r
}

// Unpack returns the send.
func (r Request) Unpack() (sdk.Send, error) {
	send := r.Send
	send.Message.Topic, send.Message.Properties = string(r.Topic), make(map[string]any, len(r.Properties))
	for _, p := range r.Properties {
		var value any = p.Value
		var err error
		switch text := string(p.Value); p.Type {
		case "string":
			value = text
		case "int64":
			value, err = strconv.ParseInt(text, 10, 64)
		case "float64":
			value, err = strconv.ParseFloat(text, 64)
		case "bool":
			value, err = strconv.ParseBool(text)
		}
		if err != nil {
			return send, sdk.Errorf(sdk.ReasonPropertyTypeError, "property %q: %v", p.Name, err)
		}
		send.Message.Properties[string(p.Name)] = value
	}
	return send, nil
}
