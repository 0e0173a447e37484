package websocket_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	coder "github.com/coder/websocket"

	"github.com/graftmq/graftmq/transports/internal/websocket"
)

// echo serves one client, and returns its address.
func echo(t *testing.T, upgrader websocket.Upgrader) string {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	go func() {
		conn, err := socket.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		if stream, err := upgrader.Accept(conn); err == nil {
			_, _ = io.Copy(stream, stream)
			stream.Close()
		}
	}()
	return socket.Addr().String()
}

func dial(t *testing.T, address string, options *coder.DialOptions) *coder.Conn {
	client, _, err := coder.Dial(t.Context(), "ws://"+address+"/any/path", options) //nolint:bodyclose // The library closes it.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.CloseNow() })
	return client
}

func TestAPlainClientLosesNoByte(t *testing.T) {
	conn, err := net.Dial("tcp", echo(t, websocket.Upgrader{}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "CONNECT")
	_ = conn.(*net.TCPConn).CloseWrite()
	if got, err := io.ReadAll(conn); string(got) != "CONNECT" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestTextAndBinaryMessages(t *testing.T) {
	address := echo(t, websocket.Upgrader{Subprotocols: []string{"v2", "v1"}, Text: true})
	client := dial(t, address, &coder.DialOptions{Subprotocols: []string{"v1", "v2"}})
	if client.Subprotocol() != "v2" {
		t.Errorf("agreed on %q", client.Subprotocol())
	}
	for payload, kind := range map[string]coder.MessageType{"héllo": coder.MessageText, "\xff": coder.MessageBinary} {
		_ = client.Write(t.Context(), kind, nil)
		_ = client.Write(t.Context(), kind, []byte(payload))
		if gotKind, got, err := client.Read(t.Context()); gotKind != kind || string(got) != payload {
			t.Errorf("%q came back as %v %q, %v", payload, gotKind, got, err)
		}
	}
}

func TestAStreamIsNotBoundByTheLimitOnItsRequest(t *testing.T) {
	stream := coder.NetConn(t.Context(), dial(t, echo(t, websocket.Upgrader{}), nil), coder.MessageBinary)
	sent := strings.Repeat("x", 200_000)
	go func() { _, _ = io.WriteString(stream, sent) }()
	if got, err := io.ReadAll(io.LimitReader(stream, int64(len(sent)))); string(got) != sent {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
}

func TestTextEndsABinaryProtocol(t *testing.T) {
	client := dial(t, echo(t, websocket.Upgrader{}), nil)
	_ = client.Write(t.Context(), coder.MessageText, []byte("hello"))
	if _, got, err := client.Read(t.Context()); err == nil {
		t.Fatalf("got %q", got)
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for _, c := range []struct {
		origin, words string
		status        int
	}{
		{"https://example.com", "allowed_origins", http.StatusForbidden},
		{"", "Upgrade", http.StatusUpgradeRequired},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+echo(t, websocket.Upgrader{}), nil)
		request.Header.Set("Origin", c.origin)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != c.status || !strings.Contains(string(body), c.words) {
			t.Errorf("origin %q: %s %q", c.origin, response.Status, body)
		}
	}
}
