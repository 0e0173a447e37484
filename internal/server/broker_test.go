package server

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/sdk"
)

// A linked transport holds the session itself, with no stream in between that would notice its end.
func TestEndedSessionRunsNoCommand(t *testing.T) {
	var sources config.Sources
	for _, word := range append(FreePorts(), "data="+t.TempDir(), "plugins.mode=linked") {
		if key, value, ok := strings.Cut(word, "="); ok {
			sources.Flags = append(sources.Flags, config.Entry{Key: key, Value: value, Source: "--set"})
		}
	}
	c, err := LoadConfig(t.Context(), sources)
	if err != nil {
		t.Fatal(err)
	}
	s := newServer(c, slog.New(slog.DiscardHandler))
	defer func() {
		if err := s.stop(); err != nil {
			t.Error(err)
		}
	}()
	if err := s.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	session, err := s.Connect(t.Context(), sdk.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	ignore := func(sdk.Reply) error { return nil }
	if err := session.Command(t.Context(), "STOP CONN("+session.Info().ID+")", ignore); err != nil {
		t.Fatal(err)
	}
	if err := session.Command(t.Context(), "DEFINE QLOCAL(Q)", ignore); !errors.Is(err, sdk.ReasonConnectionStopped) {
		t.Errorf("got %v", err)
	}
}
