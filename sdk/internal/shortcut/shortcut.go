// Package shortcut carries protobuf messages over a bare socket, each after its length in four big-endian bytes.
// gRPC would copy each three more times, and hand it to another goroutine on either side.
package shortcut

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/graftmq/graftmq/sdk/internal/wire"
)

const lengthBytes = 4

const (
	bufferBytes     = 16 << 10
	maxTrustedBytes = 2 << 20
)

// A Conn sends and receives frames. Sends may overlap each other, and one Receive.
type Conn struct {
	socket net.Conn
	reader *bufio.Reader
	limit  int
	// trusted is how much is allocated on the word of a length alone. It grows with the frames that have come
	// whole, so that a client with no login cannot claim megabytes with four bytes.
	trusted int
}

// New takes over socket, on which it will receive frames of up to limit bytes.
func New(socket net.Conn, limit int) *Conn {
	return &Conn{socket, bufio.NewReaderSize(socket, bufferBytes), limit, bufferBytes}
}

// NewFrame starts a frame for Send, with room for size bytes.
func (*Conn) NewFrame(size int) wire.Writer {
	return wire.Writer{Encoded: wire.NewFrame(lengthBytes + size).Encoded[:lengthBytes]}
}

// Send writes a frame in one system call, if the socket has room, and recycles it.
func (c *Conn) Send(frame []byte) error {
	defer wire.Recycle(frame)
	size := len(frame) - lengthBytes
	if size > wire.MaxFrameBytes {
		return tooLarge(uint64(size), wire.MaxFrameBytes)
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	_, err := c.socket.Write(frame)
	return err
}

// Receive gives the next frame to handle, which may use it until it returns.
func (c *Conn) Receive(handle func(frame []byte) error) error {
	length, err := c.reader.Peek(lengthBytes)
	if err != nil {
		return err
	}
	announced := uint64(binary.BigEndian.Uint32(length))
	if announced > uint64(c.limit) {
		return tooLarge(announced, c.limit)
	}
	_, _ = c.reader.Discard(lengthBytes) // They are in the buffer.
	size := int(announced)
	frame := wire.NewFrame(min(size, c.trusted))
	defer func() { wire.Recycle(frame.Encoded) }()
	for have := 0; have < size; have = len(frame.Encoded) {
		more := min(size-have, max(3*have, c.trusted))
		frame.Reserve(more)
		frame.Encoded = frame.Encoded[:have+more]
		if _, err := io.ReadFull(c.reader, frame.Encoded[have:]); err != nil {
			return err
		}
	}
	c.trusted = max(c.trusted, min(2*size, maxTrustedBytes))
	return handle(frame.Encoded)
}

// Await waits until there is another frame to receive. It may overlap a Receive that has called its handler.
func (c *Conn) Await() error {
	_, err := c.reader.Peek(1)
	return err
}

// Close also ends a Send or Receive that is waiting.
func (c *Conn) Close() { c.socket.Close() }

func tooLarge(size uint64, limit int) error {
	return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
}
