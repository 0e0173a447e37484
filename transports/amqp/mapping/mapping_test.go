package mapping

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASocketReadsNoFurtherWhileItHoldsTooMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		socket := NewSocket(near, 150)
		var frames codec.Writer
		part := bytes.Repeat([]byte("x"), 100)
		// Neither an aborted message nor the beginning of one counts, or a message over the limit would never end.
		for _, transfer := range []frame.Transfer{{More: true}, {Aborted: true}, {More: true}, {More: true}, {}, {}, {}, {}} {
			frame.Append(&frames, frame.AMQP, 0, transfer, part)
		}
		go func() { _, _ = far.Write(frames.Bytes) }()
		transfers, ended := make(chan struct{}, 10), make(chan error)
		go func() {
			for reader := frame.NewReader(socket); ; transfers <- struct{}{} {
				f, err := reader.Next(frame.AMQP)
				if err != nil {
					ended <- err
					return
				}
				if want := append([]byte("\x00\x53\x75\xa0\x64"), part...); !bytes.Equal(f.Payload, want) {
					t.Errorf("the library is given %q", f.Payload)
				}
			}
		}()
		for _, step := range []struct{ release, want int }{{0, 5}, {100, 5}, {200, 7}} {
			socket.Release(step.release)
			if synctest.Wait(); len(transfers) != step.want {
				t.Errorf("after a release of %d bytes, %d transfers have been read; want %d", step.release, len(transfers), step.want)
			}
		}
		socket.Close()
		if err := <-ended; !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestASocketNamesAPeerThatSpeaksAnotherProtocol(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = io.WriteString(far, "HTTP/1.1 400 Bad Request\r\n") }()
	if _, err := NewSocket(near, 0).Read(make([]byte, 8)); err == nil || !strings.Contains(err.Error(), `"HTTP/1.1", which starts no AMQP frame`) {
		t.Errorf("got %v", err)
	}
}

func TestADelayIsNotWaitedOutTwice(t *testing.T) {
	encoded, err := (&amqp.Message{Annotations: amqp.Annotations{deliveryDelayKey: int64(5000)}, Value: "late"}).MarshalBinary()
	must(t, err)
	parsed, err := Parse(encoded)
	must(t, err)
	send, err := parsed.Decode(Envelope{To: Address{Name: "Q"}})
	if err != nil || send.Delay != 0 || send.Queue != "Q" || string(send.Message.Body) != "late" {
		t.Errorf("got %+v, %v", send, err)
	}
}

// FuzzCrossing checks that whatever a peer sends is refused, or can be passed on with its body.
func FuzzCrossing(f *testing.F) {
	whole, err := (&amqp.Message{
		Header: &amqp.MessageHeader{Durable: true}, DeliveryAnnotations: amqp.Annotations{"x-opt-topic": "t"},
		Annotations:           amqp.Annotations{jmsTypeKey: int8(jmsTextMessage), replyKindKey: int8(1)},
		Properties:            &amqp.MessageProperties{MessageID: uint64(1), CorrelationID: amqp.UUID{}, ReplyTo: new("r")},
		ApplicationProperties: map[string]any{"kind": "Gala"}, Data: [][]byte{[]byte("text"), {}}, Footer: amqp.Annotations{"x-sum": 1},
	}).MarshalBinary()
	must(f, err)
	for _, seed := range [][]byte{whole, whole[:len(whole)/2], append(bytes.Clone(whole), whole...), {}, {0x40}, []byte("\x00\x53\x73\x40")} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, encoded []byte, plain bool) {
		parsed, err := Parse(encoded)
		if err != nil {
			return
		}
		e := Envelope{To: Address{Name: "Q"}, ReplyTo: parsed.ReplyTo()}
		first, err := parsed.Decode(e)
		if err != nil {
			return
		}
		e.Plain = plain
		encoded, err = Encode(&first.Message, e, time.Now())
		must(t, err)
		parsed, err = Parse(encoded)
		must(t, err)
		second, err := parsed.Decode(e)
		must(t, err)
		if !bytes.Equal(second.Message.Body, first.Message.Body) || parsed.To() != "Q" {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}
