package rpc

import (
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// optional converts an optional number.
func optional[To, From ~int | ~int64](from *From) *To {
	if from == nil {
		return nil
	}
	return new(To(*from))
}

func connectToProto(o sdk.ConnectOptions) (p *pb.Connect, will []sdk.Send) {
	p = &pb.Connect{
		User: o.User, Password: o.Password, Application: o.Application,
		Protocol: o.Protocol, RemoteAddress: o.RemoteAddress, Certificate: o.Certificate,
		ClientId: o.ClientID, Takeover: o.Takeover, Resume: o.Resume, KeepFor: int64(o.KeepFor),
		LocalPoints: o.LocalPoints, Discover: o.Discover, Heartbeat: int64(o.Heartbeat),
	}
	if o.Will != nil {
		p.WillDelay, will = int64(o.Will.Delay), []sdk.Send{o.Will.Send}
	}
	return p, will
}

func connectFromProto(p *pb.Connect, will []sdk.Send) sdk.ConnectOptions {
	o := sdk.ConnectOptions{
		User: p.GetUser(), Password: p.GetPassword(), Application: p.GetApplication(),
		Protocol: p.GetProtocol(), RemoteAddress: p.GetRemoteAddress(), Certificate: p.GetCertificate(),
		ClientID: p.GetClientId(), Takeover: p.GetTakeover(), Resume: p.GetResume(), KeepFor: time.Duration(p.GetKeepFor()),
		LocalPoints: p.GetLocalPoints(), Discover: p.GetDiscover(), Heartbeat: time.Duration(p.GetHeartbeat()),
	}
	if len(will) > 0 {
		o.Will = &sdk.Will{Send: will[0], Delay: time.Duration(p.GetWillDelay())}
	}
	return o
}

func infoToProto(i sdk.SessionInfo) *pb.SessionInfo {
	var members []*pb.Member
	for _, m := range i.Members {
		members = append(members, &pb.Member{Name: m.Name, Addresses: m.Addresses, Labels: m.Labels})
	}
	return &pb.SessionInfo{
		Id: i.ID, BrokerName: i.BrokerName, User: i.User, Resumed: i.Resumed, MaxBodyBytes: int64(i.MaxBodyBytes),
		MaxTransactionMessages: int64(i.MaxTransactionMessages), MaxTransactionBytes: int64(i.MaxTransactionBytes),
		Members: members, LoginValidFor: int64(i.LoginValidFor),
	}
}

func infoFromProto(p *pb.SessionInfo) sdk.SessionInfo {
	var members []sdk.Member
	for _, m := range p.GetMembers() {
		members = append(members, sdk.Member{Name: m.GetName(), Addresses: m.GetAddresses(), Labels: m.GetLabels()})
	}
	return sdk.SessionInfo{
		ID: p.GetId(), BrokerName: p.GetBrokerName(), User: p.GetUser(), Resumed: p.GetResumed(),
		MaxBodyBytes:           int(p.GetMaxBodyBytes()),
		MaxTransactionMessages: int(p.GetMaxTransactionMessages()), MaxTransactionBytes: int(p.GetMaxTransactionBytes()),
		Members: members, LoginValidFor: time.Duration(p.GetLoginValidFor()),
	}
}

func subscriptionToProto(s sdk.Subscription) *pb.Subscription {
	return &pb.Subscription{
		Name: s.Name, Lifetime: pb.Lifetime(s.Lifetime), Mode: pb.SubscribeMode(s.Mode),
		TopicObject: s.TopicObject, Topic: s.Topic, Wildcards: pb.Wildcards(s.Wildcards), Selector: s.Selector,
		Level: optional[int64](s.Level), Queue: s.Queue, Shared: s.Shared, NewOnly: s.NewOnly,
		RequestOnly: s.RequestOnly, NoLocal: s.NoLocal, AnyUser: s.AnyUser, Expiry: int64(s.Expiry), UserData: s.UserData,
		Admin: s.Admin, Since: wire.TimeToProto(s.Since),
	}
}

func subscriptionFromProto(p *pb.Subscription) sdk.Subscription {
	if p == nil {
		return sdk.Subscription{}
	}
	return sdk.Subscription{
		Name: p.Name, Lifetime: sdk.Lifetime(p.Lifetime), Mode: sdk.SubscribeMode(p.Mode),
		TopicObject: p.TopicObject, Topic: p.Topic, Wildcards: sdk.Wildcards(p.Wildcards), Selector: p.Selector,
		Level: optional[int](p.Level), Queue: p.Queue, Shared: p.Shared, NewOnly: p.NewOnly,
		RequestOnly: p.RequestOnly, NoLocal: p.NoLocal, AnyUser: p.AnyUser, Expiry: time.Duration(p.Expiry),
		UserData: p.UserData, Admin: p.Admin, Since: wire.TimeFromProto(p.Since),
	}
}

func consumerOptionsToProto(o sdk.ConsumerOptions) *pb.ConsumerOptions {
	return &pb.ConsumerOptions{AutoAck: o.AutoAck, SuspendAfter: int64(o.SuspendAfter), SuspendFor: int64(o.SuspendFor), FollowDest: o.FollowDest}
}

func consumerOptionsFromProto(p *pb.ConsumerOptions) sdk.ConsumerOptions {
	return sdk.ConsumerOptions{
		AutoAck: p.GetAutoAck(), SuspendAfter: int(p.GetSuspendAfter()), SuspendFor: time.Duration(p.GetSuspendFor()),
		FollowDest: p.GetFollowDest(),
	}
}

func consumeToProto(from sdk.Source, o sdk.ConsumerOptions) *pb.Consume {
	return &pb.Consume{
		Queue: from.Queue, Selector: from.Selector, MessageId: from.MessageID, CorrelationId: from.CorrelationID,
		Browse: from.Browse, Exclusive: from.Exclusive, Gather: from.Gather, Options: consumerOptionsToProto(o),
	}
}

func sourceFromProto(p *pb.Consume) sdk.Source {
	return sdk.Source{
		Queue: p.GetQueue(), Selector: p.GetSelector(), MessageID: p.GetMessageId(), CorrelationID: p.GetCorrelationId(),
		Browse: p.GetBrowse(), Exclusive: p.GetExclusive(), Gather: p.GetGather(),
	}
}

func destinationToProto(d sdk.Destination) *pb.Destination {
	return &pb.Destination{Queue: d.Queue, TopicObject: d.TopicObject, Topic: d.Topic}
}

func destinationFromProto(p *pb.Destination) sdk.Destination {
	return sdk.Destination{Queue: p.GetQueue(), TopicObject: p.GetTopicObject(), Topic: p.GetTopic()}
}

func replyToProto(r sdk.Reply) *pb.Reply {
	p := &pb.Reply{Ok: r.OK, Id: r.ID, Reason: int32(r.Reason), Message: r.Message, Warnings: r.Warnings}
	for _, attributes := range r.Objects {
		object := &pb.Reply_Object{Attributes: make([]*pb.Attribute, len(attributes))}
		for i, a := range attributes {
			object.Attributes[i] = &pb.Attribute{Key: a.Key, Value: a.Value, Bare: a.Bare}
		}
		p.Objects = append(p.Objects, object)
	}
	return p
}

func replyFromProto(p *pb.Reply) sdk.Reply {
	r := sdk.Reply{OK: p.Ok, ID: p.Id, Reason: sdk.Reason(p.Reason), Message: p.Message, Warnings: p.Warnings}
	for _, object := range p.Objects {
		attributes := make([]sdk.Attribute, len(object.Attributes))
		for i, a := range object.Attributes {
			attributes[i] = sdk.Attribute{Key: a.Key, Value: a.Value, Bare: a.Bare}
		}
		r.Objects = append(r.Objects, attributes)
	}
	return r
}
