package rpc

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

// A call waits this long for the sends before it. If they take longer, the broker must be slowing them, and the call
// goes ahead. A close waits longer, because it fails the sends that remain.
const (
	callPatience  = 500 * time.Millisecond
	closePatience = 10 * time.Second
)

// maxUnreadReplies holds back a long DISPLAY while its client does not read.
const maxUnreadReplies = 64

// startCall returns a context that the client can cancel, and the function to call when done with it.
func (s *servedSession) startCall(call uint64) (context.Context, func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.stream.runningCalls.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancels == nil {
		s.cancels = map[uint64]context.CancelFunc{}
	}
	s.cancels[call] = cancel
	return ctx, func() {
		cancel()
		s.stream.runningCalls.Add(-1)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.cancels, call)
		if len(s.cancels) == 0 {
			s.cancels = nil
		}
	}
}

func (s *servedSession) cancelCall(call uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.cancels[call]; cancel != nil {
		cancel()
	}
}

// call runs a request that may block in a goroutine of its own.
func (s *servedSession) call(request *pb.Request) {
	if s.stream.runningCalls.Load() >= maxRunningCalls && request.GetClose() == nil {
		s.answer(request.Call, failure(errTooManyCalls))
		return
	}
	ctx, finish := s.startCall(request.Call)
	sent := s.afterSends()
	s.unanswered.Go(func() {
		defer finish()
		if sent != nil {
			patience := callPatience
			if request.GetClose() != nil {
				patience = closePatience
			}
			select {
			case <-sent:
			case <-time.After(patience):
			case <-ctx.Done():
			}
		}
		answer := new(pb.Response)
		if err := s.run(ctx, request, answer); err != nil {
			answer = &pb.Response{Error: wire.ErrorToProto(s.explain(err))}
		}
		s.answer(request.Call, response{head: answer})
	})
}

func (s *servedSession) run(ctx context.Context, request *pb.Request, answer *pb.Response) error {
	switch kind := request.Kind.(type) {
	case *pb.Request_Subscribe:
		subscribed, err := s.session.Subscribe(ctx,
			subscriptionFromProto(kind.Subscribe.GetSubscription()), consumerOptionsFromProto(kind.Subscribe.GetOptions()))
		answer.Kind = &pb.Response_Subscribed{Subscribed: &pb.Subscribed{
			Consumer: uint64(subscribed.Consumer), Resumed: subscribed.Resumed, Topic: subscribed.Topic,
		}}
		return err
	case *pb.Request_Inspect:
		subscription, err := s.session.Inspect(ctx, kind.Inspect)
		answer.Kind = &pb.Response_Subscription{Subscription: subscriptionToProto(subscription)}
		return err
	case *pb.Request_Unsubscribe:
		return s.session.Unsubscribe(ctx, kind.Unsubscribe)
	case *pb.Request_RequestRetained:
		count, err := s.session.RequestRetained(ctx, sdk.ConsumerID(kind.RequestRetained))
		answer.Kind = &pb.Response_Retained{Retained: int64(count)}
		return err
	case *pb.Request_Consume:
		consumer, err := s.session.Consume(ctx, sourceFromProto(kind.Consume), consumerOptionsFromProto(kind.Consume.GetOptions()))
		answer.Kind = &pb.Response_Consumer{Consumer: uint64(consumer)}
		return err
	case *pb.Request_Detach:
		return s.session.Detach(ctx, sdk.ConsumerID(kind.Detach))
	case *pb.Request_CreateQueue:
		name, err := s.session.CreateQueue(ctx, kind.CreateQueue.GetModel(), kind.CreateQueue.GetName())
		answer.Kind = &pb.Response_Queue{Queue: name}
		return err
	case *pb.Request_DeleteQueue:
		return s.session.DeleteQueue(ctx, kind.DeleteQueue)
	case *pb.Request_Resolve:
		destination, err := s.session.Resolve(ctx, destinationFromProto(kind.Resolve))
		answer.Kind = &pb.Response_Destination{Destination: destinationToProto(destination)}
		return err
	case *pb.Request_LoadState:
		entries, err := s.session.State(ctx)
		answer.Kind = &pb.Response_State{State: &pb.State{Entries: entries}}
		return err
	case *pb.Request_Command:
		return s.session.Command(ctx, kind.Command, func(reply sdk.Reply) error {
			s.answer(request.Call, response{head: &pb.Response{Kind: &pb.Response_Reply{Reply: replyToProto(reply)}}})
			if err := ctx.Err(); err != nil {
				return err
			}
			return s.stream.out.waitBelow(ctx, maxUnreadReplies)
		})
	case *pb.Request_Renew:
		return s.renew(ctx, kind.Renew, answer)
	case *pb.Request_Close:
		return s.close(sdk.CloseOptions{Lost: kind.Close.Lost, KeepFor: optional[time.Duration](kind.Close.KeepFor)})
	}
	return sdk.Errorf(sdk.ReasonOptionsError, "this broker does not know that kind of request; it may be older than the client")
}
