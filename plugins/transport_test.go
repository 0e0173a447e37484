package plugins

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func listenOn(address string) map[string]sdk.Settings {
	return map[string]sdk.Settings{"hello": {"listen": address}}
}

func greet(t testing.TB, address string) (conn net.Conn) {
	t.Helper()
	eventually(t, "the transport greets a client", func() bool {
		var err error
		if conn, err = net.Dial("tcp", address); err != nil {
			return false
		}
		opened := conn
		t.Cleanup(func() { opened.Close() })
		return bufio.NewScanner(conn).Scan()
	})
	return conn
}

func TestTransportComesBackOnItsPortAndItsSessionsAreLost(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		h := newHost(t, Config{Mode: mode, Transports: listenOn("127.0.0.1:0")})
		transport, err := h.Listen(t.Context(), "hello")
		must(t, err)
		closes := make(closeRecorder, 10)
		transport.Serve(closes)
		address := transport.Addresses()[0]

		ends := []func(net.Conn){
			func(conn net.Conn) { fmt.Fprintln(conn, "boo") },
			func(net.Conn) { _, err := h.Restart(t.Context(), "hello"); must(t, err) },
		}
		if mode == Process {
			ends = append(ends, func(net.Conn) { kill(t, h, "hello") })
		}
		for life, end := range ends {
			end(greet(t, address))
			if options := <-closes; !options.Lost {
				t.Errorf("end %d did not lose the session", life)
			}
			eventually(t, "the plugin is back", func() bool { return statusOf(t, h, "hello").Restarts == life+1 })
		}
		greet(t, address)
	})
}

func TestListenWaitsForItsPort(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		holder, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer holder.Close()
		address := holder.Addr().String()
		h := newHost(t, Config{Mode: mode, Transports: listenOn(address)})

		h.patience = 100 * time.Millisecond
		_, err = h.Listen(t.Context(), "hello")
		wantError(t, err, address, "transports.hello.listen")

		h.patience = time.Minute
		time.AfterFunc(200*time.Millisecond, func() { holder.Close() })
		transport, err := h.Listen(t.Context(), "hello")
		must(t, err)

		must(t, transport.Close())
		eventually(t, "a transport that never served has freed its port", func() bool {
			again, err := net.Listen("tcp", address)
			return err == nil && again.Close() == nil
		})
	})
}

func TestPinPorts(t *testing.T) {
	settings := sdk.Settings{"listen": ":0,[::1]:70", "amqps_listen": "localhost:0", "tls.listen": "", "other": "x:0"}
	pinPorts(settings, []string{"[::]:1", "[::1]:70", "127.0.0.1:3"})
	want := sdk.Settings{"listen": ":1,[::1]:70", "amqps_listen": "localhost:3", "tls.listen": "", "other": "x:0"}
	if !maps.Equal(settings, want) {
		t.Errorf("got %v, want %v", settings, want)
	}
}
