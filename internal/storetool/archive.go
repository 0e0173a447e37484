package storetool

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/storetool/verify"
	"github.com/graftmq/graftmq/sdk"
)

// A backup is archiveMagic and then blocks. A block is a length, that many bytes, and the CRC32C of every length and
// every block's bytes so far; both numbers have 32 bits, big-endian. The first block is a header in JSON, and the last
// is empty. The others hold keys and their values, each after its length as a varint.
//
// In an encrypted backup each of those others is a ciphertext, which is bound to the header and to its place. One more
// follows them, of nothing, so that nobody without the key can cut the backup short. Checksums need no key.
const (
	archiveMagic = "GraftMQ backup\n"
	// A backup that is not encrypted keeps the version that earlier releases read.
	plainVersion, archiveVersion = 1, 2

	blockBytes    = 256 << 10
	maxBlockBytes = blockBytes + 2*sdk.MaxKeyBytes + sdk.MaxBodyBytes + 2*sdk.MaxHeaderBytes + encryption.Overhead
)

type archiveHeader struct {
	Format int    `json:"Format"`
	Broker string `json:"Broker"`
	// An encrypted backup has the id of its key, and a random one of its own that keeps other backups' blocks out.
	Key string `json:"Key,omitempty"`
	ID  string `json:"ID,omitempty"`
}

// A blockCipher encrypts or decrypts the blocks of one backup, in order.
type blockCipher struct {
	key    *encryption.Key
	header []byte
	blocks uint64
}

func (c *blockCipher) nextContext() []byte {
	c.blocks++
	return binary.BigEndian.AppendUint64(slices.Clip(c.header), c.blocks)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// WriteBackup writes all that read has as a backup of that broker, which is encrypted unless key is nil.
func WriteBackup(to io.Writer, broker string, key *encryption.Key, read verify.Reader) error {
	h := archiveHeader{Format: plainVersion, Broker: broker}
	if key != nil {
		h.Format, h.Key, h.ID = archiveVersion, key.ID(), rand.Text()
	}
	w := archiveWriter{to: to, cipher: blockCipher{key: key, header: format.JSON(h)}, block: make([]byte, lengthBytes)}
	if _, err := io.WriteString(to, archiveMagic); err != nil {
		return err
	}
	if err := w.write(append(w.block, w.cipher.header...)); err != nil {
		return err
	}
	err := read(func(key, value []byte) error {
		w.block = append(binary.AppendUvarint(w.block, uint64(len(key))), key...)
		w.block = append(binary.AppendUvarint(w.block, uint64(len(value))), value...)
		if len(w.block) < blockBytes {
			return nil
		}
		return w.flush()
	})
	if err == nil && len(w.block) > lengthBytes {
		err = w.flush()
	}
	if err == nil && key != nil {
		err = w.flush()
	}
	if err != nil {
		return err
	}
	return w.write(w.block)
}

// Each block goes out in one write, so its buffer starts with room for its length.
const lengthBytes = 4

type archiveWriter struct {
	to               io.Writer
	cipher           blockCipher
	sum              uint32
	block, encrypted []byte
}

// flush writes the records in w.block.
func (w *archiveWriter) flush() error {
	block := w.block
	if w.block = block[:lengthBytes]; w.cipher.key != nil {
		w.encrypted = w.cipher.key.Encrypt(append(w.encrypted[:0], w.block...), block[lengthBytes:], w.cipher.nextContext())
		block = w.encrypted
	}
	return w.write(block)
}

func (w *archiveWriter) write(block []byte) error {
	binary.BigEndian.PutUint32(block, uint32(len(block)-lengthBytes))
	w.sum = crc32.Update(w.sum, castagnoli, block)
	_, err := w.to.Write(binary.BigEndian.AppendUint32(block, w.sum))
	return err
}

// An archive is a backup that is being read. It hands out nothing that has not matched its checksum.
type archive struct {
	archiveHeader
	// cipher has a key once an encrypted backup has been unlocked.
	cipher blockCipher
	from   io.Reader
	sum    uint32
	// at is where the current block starts, and next the one after it.
	at, next int64
}

func openArchive(from io.Reader) (*archive, error) {
	magic, err := io.ReadAll(io.LimitReader(from, int64(len(archiveMagic))))
	if err != nil {
		return nil, err
	}
	if string(magic) != archiveMagic {
		return nil, errors.New("this is not a backup made by graftmq store backup; if it is compressed or encrypted, undo that first")
	}
	a := &archive{from: from, next: int64(len(magic))}
	header, err := a.block()
	switch {
	case err != nil:
		return nil, err
	case json.Unmarshal(header, &a.archiveHeader) != nil:
		return nil, a.damaged()
	case a.Format > archiveVersion:
		return nil, fmt.Errorf("the backup is in format %d, and this release reads up to format %d; use a newer one", a.Format, archiveVersion)
	}
	a.cipher.header = header
	return a, nil
}

// unlock comes before read.
func (a *archive) unlock(keys encryption.Keys) (err error) {
	if a.Key != "" {
		a.cipher.key, err = keys.Find("the backup", a.Key)
	}
	return err
}

func (a *archive) damaged() error {
	return fmt.Errorf("the backup is damaged in the block that starts at byte %d", a.at)
}

func (a *archive) take(size uint32) ([]byte, error) {
	data := make([]byte, size)
	n, err := io.ReadFull(a.from, data)
	a.next += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("the backup is cut short or damaged: it ends at byte %d, within a block", a.next)
	}
	return data, err
}

func (a *archive) block() ([]byte, error) {
	a.at = a.next
	length, err := a.take(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length)
	if size > maxBlockBytes {
		return nil, a.damaged()
	}
	data, err := a.take(size + 4)
	if err != nil {
		return nil, err
	}
	a.sum = crc32.Update(crc32.Update(a.sum, castagnoli, length), castagnoli, data[:size])
	if a.sum != binary.BigEndian.Uint32(data[size:]) {
		return nil, a.damaged()
	}
	return data[:size], nil
}

// records returns the next block's keys and values, or none after the last.
func (a *archive) records() ([]byte, error) {
	block, err := a.block()
	if err != nil || a.cipher.key == nil {
		return block, err
	}
	block, sound := a.cipher.key.Decrypt(block, a.cipher.nextContext())
	if sound && len(block) == 0 {
		block, err = a.block()
		sound = len(block) == 0
	}
	if !sound {
		return nil, a.damaged()
	}
	return block, err
}

// skim tests the checksums of the blocks that are left, and tells advance their sizes.
func (a *archive) skim(advance func(bytes int)) error {
	for {
		block, err := a.block()
		if err != nil {
			return err
		}
		if advance(len(block)); len(block) == 0 {
			return a.expectEnd()
		}
	}
}

// read is a [verify.Reader] that can be used once.
func (a *archive) read(visit func(key, value []byte) error) error {
	for previous := []byte(format.BarKey); ; {
		block, err := a.records()
		if err != nil {
			return err
		}
		if len(block) == 0 {
			return a.expectEnd()
		}
		for len(block) > 0 {
			key, rest := cutField(block)
			value, rest := cutField(rest)
			if !a.mayFollow(key, previous) || len(key) > sdk.MaxKeyBytes || len(value) == 0 {
				return a.damaged()
			}
			if err := visit(key, value); err != nil {
				return err
			}
			previous, block = key, rest
		}
	}
}

// mayFollow expects only the kinds of an encrypted store to be in order.
func (a *archive) mayFollow(key, previous []byte) bool {
	return bytes.Compare(key, previous) > 0 || a.Key != "" && len(key) > 0 && key[0] == previous[0]
}

func (a *archive) expectEnd() error {
	more, err := io.ReadAll(io.LimitReader(a.from, 1))
	if len(more) > 0 {
		return fmt.Errorf("the backup ends at byte %d, and something else follows it", a.next)
	}
	return err
}

// cutField splits off the bytes that a varint announces. Both results are nil if they are not all there.
func cutField(data []byte) (field, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n : n+int(size)], data[n+int(size):]
}
