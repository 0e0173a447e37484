package message

import (
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// localScopeProperty, if it is true, stands for [sdk.LocalScope]. Only an interceptor's copy has it, to pass on.
const localScopeProperty = "JMS_GraftMQ_LocalScope"

// A Publication is what only the receiver's link knows of a publication's copy.
type Publication struct {
	// Described asks for MQ's publish/subscribe properties. JMS shows an application no annotations.
	Described bool
	// Topic is the string as the receiver would write it, or empty if that is out of its reach.
	Topic string
	// Level is the SUBLEVEL, for a copy that does not have its own.
	Level int
}

// describePublication writes entries of the application properties. The broker has dropped any that a sender gave these names.
func (d Delivery) describePublication(w *codec.Writer) {
	text := func(name, value string) {
		if value != "" {
			w.String(name)
			w.String(value)
		}
	}
	text("MQTopicString", d.Publication.Topic)
	w.String("MQIsRetained")
	w.Bool(d.Retained)
	if _, intercepted := d.Properties[sdk.LevelProperty]; !intercepted {
		w.String(sdk.LevelProperty)
		w.Int(int32(d.Publication.Level))
	} else if _, local := d.Annotations[sdk.LocalScope]; local && d.Properties[localScopeProperty] == nil {
		w.String(localScopeProperty)
		w.Bool(true)
	}
	text("JMSXUserID", d.User)
	text("JMSXAppID", d.Application)
	text(sdk.OriginProperty, d.Origin)
}

// readScope turns a decoded message's request for local scope into the broker's annotation.
func readScope(m *sdk.Message) {
	if m.Properties[localScopeProperty] == true {
		delete(m.Properties, localScopeProperty)
		m.Annotations[sdk.LocalScope] = []byte{1}
	}
}
