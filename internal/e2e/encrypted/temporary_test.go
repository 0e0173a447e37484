//go:build linux

package encrypted_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestNothingIsReadableInSpillFiles(t *testing.T) {
	t.Parallel()
	words, padding := []string{body, propertyName, propertyValue, branch}, strings.Repeat(".", 8<<10)
	for setting, expect := range map[string]func(*testing.T, map[string][]byte, []string){"name=QM1": expectAll, newKey(t).current(): expectNone} {
		b := brokertest.Start(t, brokertest.Options{
			Settings: []string{setting, "limits.memory=8MiB"},
			MQSC:     "DEFINE QLOCAL(BACKLOG)\nDEFINE SUB(BACKLOG) TOPICSTR('#') DEST(BACKLOG)",
		})
		const count = 1500
		c := b.Client()
		for n := range count {
			m := sdk.Message{Topic: branch, Body: fmt.Append(nil, body, padding, n), Properties: map[string]any{propertyName: propertyValue}}
			check(t, c.SendAsync(t.Context(), sdk.Send{Message: m}, nil))
		}
		check(t, c.Flush(t.Context()))
		files, size := filesIn(t, filepath.Join(b.DataDir, "spill")), 0
		for _, data := range files {
			size += len(data)
		}
		if expect(t, files, words); size < count*len(padding)/3 {
			t.Errorf("only %d bytes are spilled", size)
		}
		consumer, err := c.Consume(t.Context(), sdk.Source{Queue: "BACKLOG"}, client.ConsumerOptions{})
		check(t, err)
		for n, m := range take(t, consumer, count) {
			if string(m.Body) != fmt.Sprint(body, padding, n) || m.Topic != branch {
				t.Fatalf("message %d is %.40q", n, m.Body)
			}
		}
	}
}

// A spool has no name, so it is read through the broker's descriptors.
func TestNothingIsReadableInATransportsSpool(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Binary: true, Listeners: []string{"stomp"}, Settings: []string{"limits.memory=16MiB", newKey(t).current()}})
	text := bytes.Repeat([]byte(largeBody), 3<<20/len(largeBody))
	var senders []net.Conn
	for range 2 {
		conn, err := net.Dial("tcp", b.Address("stomp"))
		check(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nhost:QM1\n\n\x00SEND\ndestination:/queue/SYSTEM.DEFAULT.LOCAL.QUEUE\ncontent-length:%d\n\n%s", len(text), text[:len(text)-1])
		check(t, err)
		senders = append(senders, conn)
	}
	var spool []byte
	brokertest.Eventually(t, "a body is spooled", func() bool {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", b.PID()))
		for _, descriptor := range descriptors {
			if name, _ := os.Readlink(descriptor); strings.HasPrefix(filepath.Base(name), "spool") {
				spool, _ = os.ReadFile(descriptor)
			}
		}
		return len(spool) > len(text)/2
	})
	expectNone(t, map[string][]byte{"the spool": spool}, markers)
	for _, conn := range senders {
		_, err := conn.Write([]byte{text[len(text)-1], 0})
		check(t, err)
	}
	if got := b.CLI("", "get", "SYSTEM.DEFAULT.LOCAL.QUEUE", "--count", "2", "--wait", "30s"); got.Stdout != strings.Repeat(string(text)+"\n", 2) {
		t.Errorf("the messages differ: %.200s", got.Stderr)
	}
}
