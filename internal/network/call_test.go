package network_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/sdk"
)

const (
	whoAmI  network.Call[string, network.Peer] = "who am I"
	count   network.Stream[int, int]           = "count"
	forever network.Stream[int, int]           = "forever"
)

func tellCaller(_ context.Context, from network.Peer, request string) (network.Peer, error) {
	if request == "fail" {
		return from, sdk.Errorf(sdk.ReasonQueueFull, "as asked")
	}
	return from, nil
}

func wantFailure(t *testing.T, err error, reason sdk.Reason, words string) {
	t.Helper()
	if sdk.ReasonOf(err) != reason || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %v with %q", err, reason, words)
	}
}

func TestCallsReachABrokerByName(t *testing.T) {
	t.Parallel()
	net := networktest.New(t)
	a, b := net.Start("A", ""), net.Start("B", "")
	a.Connect(b)
	whoAmI.Handle(a.Node, tellCaller)
	whoAmI.Handle(b.Node, tellCaller)

	for _, to := range []network.Target{{Broker: "B"}, {Channel: "A.B"}} {
		from, err := whoAmI.Do(t.Context(), a.Node, to, "")
		if err != nil || from.Name != "A" || from.ID != a.Node.ID() || from.Channel != "A.B" || len(from.Via) > 0 {
			t.Errorf("to %v: %+v, %v", to, from, err)
		}
	}
	if from, err := whoAmI.Do(t.Context(), a.Node, network.Target{Broker: "A"}, ""); err != nil || from.Name != "A" {
		t.Errorf("to itself: %+v, %v", from, err)
	}
	_, err := whoAmI.Do(t.Context(), a.Node, network.Target{Broker: "B"}, "fail")
	wantFailure(t, err, sdk.ReasonQueueFull, "as asked")
	_, err = whoAmI.Do(t.Context(), b.Node, network.Target{Broker: "A"}, "")
	wantFailure(t, err, sdk.ReasonUnknownRemoteBroker, "nothing leads from B")
	_, err = count.Open(t.Context(), a.Node, network.Target{Broker: "B"})
	wantFailure(t, err, sdk.ReasonOptionsError, `no call "count"`)
}

func TestCallsArePassedOnOnlyToHandlersThatTakeThem(t *testing.T) {
	t.Parallel()
	net := networktest.New(t)
	a, b, c := net.Start("A", "DEFINE QREMOTE(FAR) RQMNAME(C) XMITQ(B)"), net.Start("B", ""), net.Start("C", "")
	a.Connect(b)
	b.Connect(c)
	whoAmI.Handle(c.Node, tellCaller)
	_, err := whoAmI.Do(t.Context(), a.Node, network.Target{Broker: "FAR"}, "")
	wantFailure(t, err, sdk.ReasonNotAuthorized, "straight from the caller")

	whoAmI.HandleRelayed(c.Node, tellCaller)
	from, err := whoAmI.Do(t.Context(), a.Node, network.Target{Broker: "FAR"}, "")
	if err != nil || from.Name != "A" || from.ID != a.Node.ID() || !slices.Equal(from.Via, []string{"B"}) {
		t.Errorf("%+v, %v", from, err)
	}
}

func TestAStreamEndsWithItsHandler(t *testing.T) {
	t.Parallel()
	net := networktest.New(t)
	a, b := net.Start("A", ""), net.Start("B", "")
	a.Connect(b)
	count.Handle(b.Node, func(_ context.Context, _ network.Peer, pipe *network.Pipe[int, int]) error {
		upTo, err := pipe.Receive()
		for i := 0; i < upTo && err == nil; i++ {
			err = pipe.Send(i)
		}
		return err
	})
	pipe, err := count.Open(t.Context(), a.Node, network.Target{Broker: "B"})
	if err = errors.Join(err, pipe.Send(100)); err != nil || pipe.Peer.ID != b.Node.ID() {
		t.Fatal(pipe.Peer, err)
	}
	for want := range 100 {
		if got, err := pipe.Receive(); got != want || err != nil {
			t.Fatalf("got %d, %v; want %d", got, err, want)
		}
	}
	if _, err := pipe.Receive(); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
}

func TestStoppingEitherEndOfAChannelEndsItsCalls(t *testing.T) {
	t.Parallel()
	net := networktest.New(t)
	a, b := net.Start("A", ""), net.Start("B", "")
	a.Connect(b)
	ended := make(chan struct{})
	forever.Handle(b.Node, func(ctx context.Context, _ network.Peer, _ *network.Pipe[int, int]) error {
		<-ctx.Done()
		ended <- struct{}{}
		return ctx.Err()
	})
	for _, end := range []*networktest.Broker{a, b} {
		if _, err := forever.Open(t.Context(), a.Node, network.Target{Broker: "B"}); err != nil {
			t.Fatal(err)
		}
		end.MQSC("STOP CHANNEL(A.B)")
		<-ended
		_, err := forever.Open(t.Context(), a.Node, network.Target{Broker: "B"})
		wantFailure(t, err, sdk.ReasonChannelUnavailable, "not started at "+end.Name)
		end.MQSC("START CHANNEL(A.B)")
	}
}
