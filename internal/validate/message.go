package validate

import (
	"maps"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
)

// Message checks a message whose headers and properties take headerBytes.
func Message(m *sdk.Message, headerBytes, maxBodyBytes int) error {
	if len(m.Body) > maxBodyBytes {
		return sdk.Errorf(sdk.ReasonTooBigForBroker,
			"the body has %d bytes and the broker's MAXMSGL is %d; raise it with ALTER QMGR MAXMSGL(n), up to %d",
			len(m.Body), maxBodyBytes, sdk.MaxBodyBytes)
	}
	if headerBytes > sdk.MaxHeaderBytes {
		return sdk.Errorf(sdk.ReasonHeadersTooBig,
			"headers and properties take %d bytes and the limit is %d; move data into the body", headerBytes, sdk.MaxHeaderBytes)
	}
	if err := Range(sdk.ReasonPriorityError, "the priority", m.Priority, 0, sdk.MaxPriority); err != nil {
		return err
	}
	for _, text := range [...]string{m.ContentType, m.Type, m.AppIdentity, m.ReplyTo.Queue, m.ReplyTo.Topic, m.ReplyTo.Broker} {
		if text != "" && !utf8.ValidString(text) {
			return sdk.Errorf(sdk.ReasonHeaderError, "the header value %.60q is not UTF-8", text)
		}
	}
	for name := range m.Annotations {
		if !utf8.ValidString(name) {
			return sdk.Errorf(sdk.ReasonHeaderError, "the annotation name %.60q is not UTF-8", name)
		}
	}
	for name, value := range m.Properties {
		if err := property(name, value); err != nil {
			return err
		}
	}
	return nil
}

func property(name string, value any) error {
	if name == "" || !utf8.ValidString(name) {
		return sdk.Errorf(sdk.ReasonPropertyNameError, "the property name %.60q is empty or not UTF-8", name)
	}
	switch value := value.(type) {
	case int64, float64, bool, []byte:
	case string:
		if !utf8.ValidString(value) {
			return sdk.Errorf(sdk.ReasonPropertyTypeError, "property %.60q is a string that is not UTF-8; send it as bytes", name)
		}
	case nil: // which is how a value of any other type arrives over a connection
		return sdk.Errorf(sdk.ReasonPropertyTypeError,
			"property %.60q has no value, or one that is not a string, bool, []byte, or number that fits int64 or float64", name)
	default:
		return sdk.Errorf(sdk.ReasonPropertyTypeError, "property %.60q has type %T; use string, int64, float64, bool or []byte", name, value)
	}
	return nil
}

// lastTime is the end of the year 9999, beyond which clients cannot write a time down.
var lastTime = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// Times checks when a message that the broker has just taken expires and falls due.
func Times(m *sdk.Message) error {
	if m.ExpiresAt.After(lastTime) || m.DeliverAt.After(lastTime) {
		return sdk.Errorf(sdk.ReasonExpiryError, "the message expires or is due after the year 9999")
	}
	if !m.ExpiresAt.IsZero() && m.DeliverAt.After(m.Timestamp) && !m.DeliverAt.Before(m.ExpiresAt) {
		return sdk.Errorf(sdk.ReasonExpiryError, "the message is due in %v and would expire in %v; shorten the delay, or lengthen the expiry or CAPEXPRY",
			m.DeliverAt.Sub(m.Timestamp), m.ExpiresAt.Sub(m.Timestamp))
	}
	return nil
}

// SendersProperties returns the properties without those that only a broker may set. It reports whether any of the others
// may ask something of the broker, so that most messages need no second look.
func SendersProperties(properties map[string]any) (_ map[string]any, asks bool) {
	forged := false
	for name := range properties {
		forged = forged || sdk.SetByBroker(name)
		asks = asks || strings.HasPrefix(name, "JMS_IBM_R") || IsCommand(name)
	}
	if forged {
		properties = maps.Clone(properties)
		maps.DeleteFunc(properties, func(name string, _ any) bool { return sdk.SetByBroker(name) })
	}
	return properties, asks
}

// IsCommand reports whether a property makes its message a command of the queued interface. JMS allows no dot in a name.
func IsCommand(property string) bool { return property == "psc.Command" || property == "psc_Command" }

// Without returns a message's properties or annotations without some, and copies them only if it must.
func Without[V any](original map[string]V, names ...string) map[string]V {
	for _, name := range names {
		if _, has := original[name]; has {
			original = maps.Clone(original)
			delete(original, name)
		}
	}
	return original
}

// Number reads a property that is a whole number. Protocols whose properties are text may give it as that.
func Number(value any) (_ int64, ok bool) {
	if text, isText := value.(string); isText {
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil
	}
	n, ok := value.(int64)
	return n, ok
}

// Options checks what a send has beside its message.
func Options(send *sdk.Send) error {
	if send.Queue != "" && send.TopicObject != "" {
		return sdk.Errorf(sdk.ReasonOptionsError, "a send names both queue %.60q and topic object %.60q; choose one", send.Queue, send.TopicObject)
	}
	if send.Expiry < 0 || send.Delay < 0 {
		return sdk.Errorf(sdk.ReasonExpiryError, "the expiry (%v) and the delay (%v) cannot be negative", send.Expiry, send.Delay)
	}
	if send.Level == nil {
		return nil
	}
	return Range(sdk.ReasonOptionsError, "the publication level", *send.Level, 0, sdk.MaxLevel)
}
