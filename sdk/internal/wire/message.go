// Package wire is what every gRPC service of the SDK shares: the conversions between the contracts' types and
// their protobuf forms, the codec, and the connection options.
//
// A conversion shares bodies and other byte slices with its argument.
package wire

import (
	"math"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// MessageToProto converts m, which is not nil.
func MessageToProto(m *sdk.Message) *pb.Message {
	p := new(pb.Message)
	FillProto(p, m)
	return p
}

// MessageFromProto converts p. A nil p is the empty message.
func MessageFromProto(p *pb.Message) *sdk.Message {
	m := new(sdk.Message)
	if p != nil {
		FillMessage(m, p)
	}
	return m
}

// FillProto overwrites p with m, for callers that reuse one p for many messages.
func FillProto(p *pb.Message, m *sdk.Message) {
	*p = pb.Message{
		Topic:           m.Topic,
		Body:            m.Body,
		Properties:      propertiesToProto(m.Properties),
		Id:              m.ID,
		CorrelationId:   m.CorrelationID,
		ContentType:     m.ContentType,
		Type:            m.Type,
		Persistent:      m.Persistent,
		Priority:        int64(m.Priority),
		Retain:          m.Retain,
		ExpiresAt:       TimeToProto(m.ExpiresAt),
		DeliverAt:       TimeToProto(m.DeliverAt),
		AppIdentity:     m.AppIdentity,
		AccountingToken: m.AccountingToken,
		Annotations:     m.Annotations,
		Timestamp:       TimeToProto(m.Timestamp),
		Origin:          m.Origin,
		User:            m.User,
		Application:     m.Application,
		Retained:        m.Retained,
		BackoutCount:    int64(m.BackoutCount),
	}
	if to := m.ReplyTo; to != (sdk.Address{}) {
		p.ReplyTo = &pb.Address{Queue: to.Queue, Topic: to.Topic, Broker: to.Broker}
	}
	if dead := m.DeadLetter; dead != nil {
		p.DeadLetter = &pb.DeadLetter{
			Reason: int32(dead.Reason), Queue: dead.Queue, Subscription: dead.Subscription, Time: TimeToProto(dead.Time),
		}
	}
}

// FillMessage overwrites m with p, for callers that allocate messages together.
func FillMessage(m *sdk.Message, p *pb.Message) {
	*m = sdk.Message{
		Topic:           p.Topic,
		Body:            p.Body,
		Properties:      propertiesFromProto(p.Properties),
		ID:              p.Id,
		CorrelationID:   p.CorrelationId,
		ContentType:     p.ContentType,
		Type:            p.Type,
		Persistent:      p.Persistent,
		Priority:        int(p.Priority),
		Retain:          p.Retain,
		ExpiresAt:       TimeFromProto(p.ExpiresAt),
		DeliverAt:       TimeFromProto(p.DeliverAt),
		AppIdentity:     p.AppIdentity,
		AccountingToken: p.AccountingToken,
		Annotations:     p.Annotations,
		Timestamp:       TimeFromProto(p.Timestamp),
		Origin:          p.Origin,
		User:            p.User,
		Application:     p.Application,
		Retained:        p.Retained,
		BackoutCount:    int(p.BackoutCount),
	}
	if to := p.ReplyTo; to != nil {
		m.ReplyTo = sdk.Address{Queue: to.Queue, Topic: to.Topic, Broker: to.Broker}
	}
	if dead := p.DeadLetter; dead != nil {
		m.DeadLetter = &sdk.DeadLetter{
			Reason: sdk.Reason(dead.Reason), Queue: dead.Queue, Subscription: dead.Subscription, Time: TimeFromProto(dead.Time),
		}
	}
}

// propertiesToProto leaves out a value of any other type, so that the broker refuses the property by name, as
// it does when it is called directly.
func propertiesToProto(properties map[string]any) []*pb.Property {
	if len(properties) == 0 {
		return nil
	}
	backing := make([]pb.Property, len(properties))
	converted := make([]*pb.Property, 0, len(properties))
	for name, value := range properties {
		p := &backing[len(converted)]
		p.Name = name
		switch value := value.(type) {
		case string:
			p.Value = &pb.Property_StringValue{StringValue: value}
		case int64:
			p.Value = &pb.Property_IntValue{IntValue: value}
		case float64:
			p.Value = &pb.Property_FloatValue{FloatValue: value}
		case bool:
			p.Value = &pb.Property_BoolValue{BoolValue: value}
		case []byte:
			p.Value = &pb.Property_BytesValue{BytesValue: value}
		}
		converted = append(converted, p)
	}
	return converted
}

func propertiesFromProto(properties []*pb.Property) map[string]any {
	if len(properties) == 0 {
		return nil
	}
	converted := make(map[string]any, len(properties))
	for _, p := range properties {
		var value any
		switch v := p.GetValue().(type) {
		case *pb.Property_StringValue:
			value = v.StringValue
		case *pb.Property_IntValue:
			value = v.IntValue
		case *pb.Property_FloatValue:
			value = v.FloatValue
		case *pb.Property_BoolValue:
			value = v.BoolValue
		case *pb.Property_BytesValue:
			value = v.BytesValue
		}
		converted[p.GetName()] = value
	}
	return converted
}

var earliest, latest = time.Unix(0, math.MinInt64), time.Unix(0, math.MaxInt64)

// TimeToProto gives t in nanoseconds since 1970, or 0 for the zero time. A time that has no such form becomes
// the nearest that has, so that an expiry in the year 9999 stays in the future and one in 1970 stays set.
func TimeToProto(t time.Time) int64 {
	switch {
	case t.IsZero():
		return 0
	case t.Before(earliest):
		return math.MinInt64
	case t.After(latest):
		return math.MaxInt64
	case t.UnixNano() == 0:
		return 1
	}
	return t.UnixNano()
}

// TimeFromProto undoes [TimeToProto].
func TimeFromProto(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
