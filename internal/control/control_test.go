package control_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/sdk"
)

const greet = control.Call[[]string, string]("greet")

func serve(t *testing.T) (control.Client, *grpc.Server) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	login := func(_ context.Context, user, password string) (string, error) {
		if password != "right" {
			return "", sdk.Errorf(sdk.ReasonNotAuthorized, "wrong password")
		}
		return user, nil
	}
	server := grpc.NewServer()
	control.Register(server, login, control.Handle(greet,
		func(_ context.Context, caller string, words []string, reply func(string) error) error {
			for _, word := range words {
				if word == "" {
					return sdk.Errorf(sdk.ReasonNameError, "an empty word")
				}
				if err := reply(word + " " + caller); err != nil {
					return err
				}
			}
			return nil
		}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return control.Client{Conn: conn, User: "app", Password: "right"}, server
}

func TestRepliesArriveInOrderBeforeAFailure(t *testing.T) {
	client, _ := serve(t)
	got, err := greet.All(t.Context(), client, []string{"hello", "goodbye"})
	if want := []string{"hello app", "goodbye app"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	got, err = greet.All(t.Context(), client, []string{"hello", "", "goodbye"})
	if !slices.Equal(got, []string{"hello app"}) || !errors.Is(err, sdk.ReasonNameError) || !strings.HasSuffix(err.Error(), ": an empty word") {
		t.Errorf("got %q, %v; want one reply and then the handler's error", got, err)
	}
}

func TestVisitStopsTheCall(t *testing.T) {
	client, _ := serve(t)
	enough := errors.New("enough")
	if err := greet.Each(t.Context(), client, []string{"a", "b"}, func(string) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v, want visit's error", err)
	}
}

func TestFailuresHaveReasonCodes(t *testing.T) {
	client, server := serve(t)
	stranger := client
	stranger.Password = "wrong"
	if got, err := greet.All(t.Context(), stranger, []string{"hello"}); len(got) > 0 || !errors.Is(err, sdk.ReasonNotAuthorized) {
		t.Errorf("wrong password: got %q, %v", got, err)
	}
	if _, err := control.Call[int, string]("other").All(t.Context(), client, 1); !errors.Is(err, sdk.ReasonOptionsError) {
		t.Errorf("unknown call: got %v", err)
	}
	if _, err := control.Call[int, string](greet).All(t.Context(), client, 1); !errors.Is(err, sdk.ReasonOptionsError) {
		t.Errorf("request of another type: got %v", err)
	}
	server.Stop()
	if _, err := greet.All(t.Context(), client, nil); !sdk.ReasonOf(err).Retryable() {
		t.Errorf("stopped broker: got %v", err)
	}
}
