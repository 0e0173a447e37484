package mapping

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
)

const (
	headerBytes = 8
	// protocolHeader starts the eight bytes that begin a layer. No frame is large enough to start so.
	protocolHeader = "AMQP"
)

// Overhead is the most by which a message seems larger to the library than it is.
const Overhead = 8

// A Socket lies under an AMQP client library, and keeps messages out of its codec. The library is given each message, still
// encoded, as the data sections of another. To send one, it sends a message that has nothing but one such section.
//
// A library that reads messages into Go's values changes some, such as a symbol into a string, and closes the link over others,
// such as the character in a JMS MapMessage. It also keeps all that its credit allows, whatever their size.
type Socket struct {
	net.Conn
	reader *bufio.Reader
	// unread is the rest of the frame that was last read, as the library is to see it.
	unread, frame []byte
	rewritten     codec.Writer
	container     string

	// held counts the bytes of whole messages that have been read and not released, and partial those of the next.
	held     atomic.Int64
	limit    int64
	partial  int64
	released wake.Signal
	closed   chan struct{}
	close    func()
}

// NewSocket returns a socket that reads no further while it has given out more than limit bytes of messages. The
// connection may have one link that receives.
func NewSocket(conn net.Conn, limit int) *Socket {
	s := &Socket{Conn: conn, reader: bufio.NewReaderSize(conn, frame.MaxSize), limit: int64(limit), released: wake.New(), closed: make(chan struct{})}
	s.close = sync.OnceFunc(func() { close(s.closed) })
	return s
}

// Container is the peer's container-id, once the library has opened the connection.
func (s *Socket) Container() string { return s.container }

// Release says that the caller has finished with a message of so many bytes.
func (s *Socket) Release(bytes int) {
	s.held.Add(int64(-bytes))
	s.released.Raise()
}

// Close also ends a Read that waits for a Release.
func (s *Socket) Close() error {
	s.close()
	return s.Conn.Close()
}

func (s *Socket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.held.Load() > s.limit {
			select {
			case <-s.released:
				return 0, nil // The library sets a new deadline for its next call. The wait was not the peer's silence.
			case <-s.closed:
				return 0, net.ErrClosed
			}
		}
		if err := s.readFrame(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *Socket) readFrame() error {
	header, err := s.reader.Peek(headerBytes)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header)
	if string(header[:len(protocolHeader)]) == protocolHeader {
		size = headerBytes
	} else if size < headerBytes || size > frame.MaxSize {
		return fmt.Errorf("the peer sent %q, which starts no AMQP frame; check the port, and whether it takes TLS", header)
	}
	s.frame = slices.Grow(s.frame[:0], int(size))[:size]
	if _, err := io.ReadFull(s.reader, s.frame); err != nil {
		return err
	}
	s.unread = s.frame
	switch kind, fields, payload := cutFrame(s.frame); kind {
	case codec.Open:
		if open, _ := frame.ReadOpen(fields); s.container == "" { // The library reports what is wrong with it.
			s.container = open.ContainerID
		}
	case codec.Transfer:
		transfer, err := frame.ReadTransfer(fields)
		if err != nil {
			return err
		}
		s.count(transfer, len(payload))
		w := &s.rewritten
		w.Bytes = append(w.Bytes[:0], s.frame[:len(s.frame)-len(payload)]...)
		w.Describe(codec.Data)
		w.Binary(payload)
		s.unread = resized(w.Bytes)
	}
	return nil
}

func (s *Socket) count(transfer frame.Transfer, bytes int) {
	switch s.partial += int64(bytes); {
	case transfer.Aborted:
		s.partial = 0
	case !transfer.More:
		s.held.Add(s.partial)
		s.partial = 0
	}
}

// Write takes one whole frame, as the library writes them.
func (s *Socket) Write(p []byte) (int, error) {
	kind, fields, payload := cutFrame(p)
	if kind != codec.Transfer {
		return s.Conn.Write(p)
	}
	// Only the first transfer of a message has its id, and the head of its data section.
	if transfer, _ := frame.ReadTransfer(fields); !transfer.HasID {
		return s.Conn.Write(p)
	}
	const shortData, longData = "\x00\x53\x75\xa0", "\x00\x53\x75\xb0"
	var head int
	switch string(payload[:min(len(payload), len(shortData))]) {
	case shortData:
		head = len(shortData) + 1
	case longData:
		head = len(longData) + 4
	}
	if head == 0 || head > len(payload) {
		return 0, fmt.Errorf("the library began a message with %.8q, and not with a data section", payload)
	}
	if _, err := s.Conn.Write(resized(slices.Concat(p[:len(p)-len(payload)], payload[head:]))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// cutFrame returns Undescribed for anything but a whole frame with a performative.
func cutFrame(whole []byte) (kind codec.Descriptor, fields codec.Value, payload []byte) {
	if len(whole) <= headerBytes || frame.Type(whole[5]) != frame.AMQP {
		return codec.Undescribed, nil, nil
	}
	performative, payload, err := codec.Split(whole[min(max(4*int(whole[4]), headerBytes), len(whole)):])
	if err != nil {
		return codec.Undescribed, nil, nil
	}
	kind, fields = performative.Described()
	return kind, fields, payload
}

func resized(whole []byte) []byte {
	binary.BigEndian.PutUint32(whole, uint32(len(whole)))
	return whole
}
