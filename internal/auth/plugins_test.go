package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/memory"
)

// A standIn answers as it is told, and notes what it was asked.
type standIn struct {
	answer sdk.Authentication
	err    error
	asked  []sdk.Credentials
}

func (s *standIn) Authenticate(_ context.Context, c sdk.Credentials) (sdk.Authentication, error) {
	s.asked = append(s.asked, c)
	return s.answer, s.err
}

func (*standIn) Close() {}

type chainRig struct {
	*Authority
	t             *testing.T
	first, second standIn
	log           strings.Builder
}

func withChain(t *testing.T, test func(*chainRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &chainRig{t: t}
		store, storeErr := memory.New(sdk.Environment{})
		plugins, pluginErr := StartPlugins(t.Context(), PluginOptions{
			Names: []string{"first", "second"}, Timeout: time.Second, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
			Start: func(_ context.Context, name string) (Plugin, error) {
				return map[string]Plugin{"first": &r.first, "second": &r.second}[name], nil
			},
		})
		b, a, err := Open(t.Context(), broker.Options{Name: "QM1", Store: store}, nil)
		if err := errors.Join(storeErr, pluginErr, err); err != nil {
			t.Fatal(err)
		}
		defer b.Close(t.Context())
		a.passwords.matches = func(string, string) bool { return false }
		a.SetPolicy(Policy{Plugins: plugins})
		r.Authority = a
		test(r)
	})
}

func (r *chainRig) expect(options sdk.ConnectOptions, want string) {
	r.t.Helper()
	who, err := r.Login(r.t.Context(), options, false)
	if got := fmt.Sprint(who.User, " ", err); !strings.Contains(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

var accepting = sdk.Authentication{Outcome: sdk.AuthAccepted, User: "ann", Groups: []string{"shop", "mqm", "apps"}, ReuseFor: time.Minute}

func TestPluginsAreAskedInOrderAfterTheOwnUsers(t *testing.T) {
	withChain(t, func(r *chainRig) {
		login := sdk.ConnectOptions{User: "ann", Password: "her secret", Certificate: []byte("DER"), Protocol: "mqtt", RemoteAddress: "192.0.2.7:1"}
		r.expect(login, "is wrong")
		if want := (sdk.Credentials{User: "ann", Password: "her secret", Certificate: []byte("DER"), Protocol: "mqtt", RemoteAddress: "192.0.2.7:1"}); !reflect.DeepEqual(r.second.asked[0], want) {
			t.Errorf("the plugin was given %#v", r.second.asked[0])
		}
		r.second.answer = accepting
		r.expect(login, "second:ann <nil>")
		if groups := fmt.Sprint(r.GroupsOf("second:ann"), r.GroupsOf("ann")); groups != "[apps shop] []" {
			t.Errorf("the groups are %s", groups)
		}
		r.first.answer = accepting
		r.expect(login, "first:ann <nil>")
		r.first.answer.Until = time.Now()
		r.expect(login, "has expired")
		r.first.answer = sdk.Authentication{Outcome: sdk.AuthRefused, Reason: "not with\nher secret"}
		r.expect(login, "(2035): not with ********")
		r.first.err = errors.New("lost the directory while checking her secret")
		r.expect(login, "(2059): the auth plugin first cannot check")
		if log := r.log.String(); !strings.Contains(log, "lost the directory") || strings.Contains(log, "her secret") || len(r.second.asked) != 2 {
			t.Errorf("the second plugin was asked %d times, and the log has %s", len(r.second.asked), log)
		}

		if err := r.AddUser(r.t.Context(), User{Name: "ann"}, "her own", false); err != nil {
			t.Fatal(err)
		}
		r.first = standIn{answer: accepting}
		r.expect(login, "is wrong")
		if len(r.first.asked) > 0 {
			t.Error("an own user's password went to a plugin")
		}
	})
}

func TestAnswersAreReusedOnlyInABurstAndWhileThePluginWorks(t *testing.T) {
	withChain(t, func(r *chainRig) {
		r.first.answer = accepting
		login := sdk.ConnectOptions{Password: "a token", RemoteAddress: "192.0.2.7:1"}
		burst := func(want string) {
			for range calmLoginsPerSecond {
				r.expect(sdk.ConnectOptions{Password: "another token"}, want)
			}
		}
		for range 10_000 {
			r.expect(login, "first:ann")
		}
		if len(r.first.asked) != calmLoginsPerSecond {
			t.Fatalf("the plugin was asked %d times", len(r.first.asked))
		}
		// The burst goes on, since no time passes.
		r.first.answer = sdk.Authentication{Outcome: sdk.AuthRefused}
		r.expect(login, "first:ann")
		r.expect(sdk.ConnectOptions{Password: "a token", RemoteAddress: "192.0.2.8:1"}, "is wrong")
		time.Sleep(time.Second)
		r.expect(login, "is wrong")

		r.first.answer = accepting
		r.expect(login, "first:ann")
		burst("first:ann")
		r.first.err = errors.New("down")
		r.expect(sdk.ConnectOptions{Password: "a third token"}, "(2059)")
		r.expect(login, "(2059)")

		r.first.err = nil
		time.Sleep(accepting.ReuseFor)
		burst("first:ann")
		r.first.answer = sdk.Authentication{Outcome: sdk.AuthRefused}
		r.expect(login, "is wrong")
	})
}

func TestGuessesAtAnOutsidePasswordAreSlowed(t *testing.T) {
	withChain(t, func(r *chainRig) {
		began := time.Now()
		for i, name := range []string{"ann", "Ann", " ANN", "ａnn", `\61n\6E`, `\ef\bd\81nn`} {
			r.expect(sdk.ConnectOptions{User: name, Password: fmt.Sprint("guess ", i)}, "is wrong")
		}
		if waited := time.Since(began); waited != 3*firstWait {
			t.Errorf("six guesses took %v", waited)
		}
	})
}

func TestFAILDLAYDelaysARefusal(t *testing.T) {
	withChain(t, func(r *chainRig) {
		r.connAuth.Store(&connAuth{failDelay: 7 * time.Second})
		began := time.Now()
		if r.expect(sdk.ConnectOptions{User: "ann", Password: "a guess"}, "is wrong"); time.Since(began) != 7*time.Second {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}
