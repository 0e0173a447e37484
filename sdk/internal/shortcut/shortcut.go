// Package shortcut carries a store's commits over a bare socket, as commit_socket in store.proto describes. gRPC
// hands each message to two more goroutines on either side, and every persistent message waits for that.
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

// A Conn sends and receives protobuf messages. One Send and one Receive may run at a time.
type Conn struct {
	socket net.Conn
	reader *bufio.Reader
}

// New takes over socket.
func New(socket net.Conn) *Conn { return &Conn{socket, bufio.NewReaderSize(socket, 16<<10)} }

// Send writes m in one system call, if the socket has room.
func (c *Conn) Send(m interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}) error {
	size := m.SizeVT()
	if size > wire.MaxFrameBytes {
		return tooLarge(size)
	}
	frame := wire.Buffers.Get(lengthBytes + size)
	defer wire.Buffers.Put(frame)
	binary.BigEndian.PutUint32(*frame, uint32(size))
	if _, err := m.MarshalToSizedBufferVT((*frame)[lengthBytes:]); err != nil {
		return err
	}
	_, err := c.socket.Write(*frame)
	return err
}

// Receive reads the next message into m.
func (c *Conn) Receive(m interface{ UnmarshalVT([]byte) error }) error {
	var length [lengthBytes]byte
	if _, err := io.ReadFull(c.reader, length[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > wire.MaxFrameBytes {
		return tooLarge(int(size))
	}
	frame := wire.Buffers.Get(int(size))
	defer wire.Buffers.Put(frame)
	if _, err := io.ReadFull(c.reader, *frame); err != nil {
		return err
	}
	return m.UnmarshalVT(*frame)
}

// Await waits until there is something to receive, and counts as a Receive meanwhile.
func (c *Conn) Await() error {
	_, err := c.reader.Peek(1)
	return err
}

// Close also ends a Send or Receive that is waiting.
func (c *Conn) Close() { c.socket.Close() }

func tooLarge(size int) error {
	return fmt.Errorf("a message of %d bytes is over the limit of %d", size, wire.MaxFrameBytes)
}
