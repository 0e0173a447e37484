package transit

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/graftmq/graftmq/internal/disk"
	"github.com/graftmq/graftmq/sdk"
)

const (
	blockBytes = 256 << 10
	// diskShare is the part of the disk's free space that a spool may take. The rest is for persistent messages.
	diskShare = 32
)

// A spool is a temporary file, given out in blocks. All connections share it, since descriptors are scarce. It exists only
// while a block is in use.
type spool struct {
	folder string
	// overflowing is set while one client has in memory what the disk did not take. So a short disk refuses no message or
	// transaction that comes alone.
	overflowing atomic.Bool

	mu     sync.Mutex
	file   *os.File
	blocks int64
	unused []int64
}

// take returns the file and the offset of a block in it.
func (s *spool) take() (*os.File, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.unused) - 1; last >= 0 {
		offset := s.unused[last]
		s.unused = s.unused[:last]
		return s.file, offset, nil
	}
	if s.file == nil {
		if err := s.open(); err != nil {
			return nil, 0, err
		}
	}
	offset := s.blocks * blockBytes
	free, err := disk.Free(s.folder)
	if err == nil && uint64(offset+blockBytes) > (free+uint64(offset))/diskShare {
		err = errDiskShort
	}
	if err != nil {
		s.closeIfUnused()
		return nil, 0, err
	}
	s.blocks++
	return s.file, offset, nil
}

func (s *spool) open() (err error) {
	if err := os.MkdirAll(s.folder, 0o700); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp(s.folder, "spool"); err == nil {
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing. Windows refuses until the file is closed.
	}
	return err
}

func (s *spool) giveBack(blocks []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unused = append(s.unused, blocks...)
	s.closeIfUnused()
}

func (s *spool) closeIfUnused() {
	if s.file != nil && int64(len(s.unused)) == s.blocks {
		s.file.Close()
		_ = os.Remove(s.file.Name()) // It has gone already, except on Windows.
		s.file, s.blocks, s.unused = nil, 0, nil
	}
}

// A spooled is one client's bytes in a spool. It is written to the end, and then read from the start. They are
// always encrypted, since a transport is not told whether the broker's store is.
type spooled struct {
	spool         *spool
	cipher        *disk.Cipher
	file          *os.File
	blocks        []int64
	written, read int
	// overflow follows what is in the file, if overflows is set.
	overflow  net.Buffers
	overflows bool
}

func (s *spooled) Write(p []byte) (n int, err error) {
	if !s.overflows {
		n, err = s.writeFile(p)
		if err == nil || !s.spool.overflowing.CompareAndSwap(false, true) {
			return n, err
		}
	}
	s.overflows, s.overflow = true, append(s.overflow, bytes.Clone(p[n:]))
	return len(p), nil
}

// encrypted holds bytes on their way to a file, since the caller's must stay as they are.
var encrypted = sync.Pool{New: func() any { return new([SmallBytes]byte) }}

func (s *spooled) writeFile(p []byte) (n int, err error) {
	if s.cipher == nil {
		s.cipher = disk.NewCipher()
	}
	buffer := encrypted.Get().(*[SmallBytes]byte)
	defer encrypted.Put(buffer)
	for n < len(p) {
		within := s.written % blockBytes
		if within == 0 {
			file, offset, err := s.spool.take()
			if err != nil {
				return n, noRoom(err)
			}
			s.file, s.blocks = file, append(s.blocks, offset)
		}
		part := buffer[:min(len(buffer), len(p)-n, blockBytes-within)]
		s.cipher.Apply(part, p[n:n+len(part)], 0, s.written)
		if _, err := s.file.WriteAt(part, s.blocks[s.written/blockBytes]+int64(within)); err != nil {
			return n, noRoom(err)
		}
		n, s.written = n+len(part), s.written+len(part)
	}
	return n, nil
}

func (s *spooled) Read(p []byte) (int, error) {
	if s.read == s.written {
		return s.overflow.Read(p)
	}
	n, err := s.readFile(p, s.read)
	s.read += n
	return n, err
}

// readFile stops at the end of a block.
func (s *spooled) readFile(p []byte, at int) (int, error) {
	within := at % blockBytes
	n, err := s.file.ReadAt(p[:min(len(p), blockBytes-within, s.written-at)], s.blocks[at/blockBytes]+int64(within))
	s.cipher.Apply(p[:n], p[:n], 0, at)
	if err != nil {
		return n, noRoom(err)
	}
	return n, nil
}

func (s *spooled) discard() {
	if s == nil {
		return
	}
	s.spool.giveBack(s.blocks)
	if s.overflows {
		s.spool.overflowing.Store(false)
	}
	*s = spooled{spool: s.spool}
}

var errDiskShort = errors.New("too little of it is free")

// noRoom leaves out the file's path, which is no business of a client's.
func noRoom(cause error) error {
	return sdk.Errorf(sdk.ReasonOutOfMemory,
		"there is no memory for more messages in transit, and the disk does not take them (%v); send again later, or raise limits.memory",
		cmp.Or(errors.Unwrap(cause), cause))
}
