package disk

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
)

// A Cipher encrypts files that no later process reads, with a random key that is only in memory. It is AES-256 in counter
// mode, so any part of a file can be read by itself, and sizes stay as they are. It is safe for concurrent use.
type Cipher struct{ block cipher.Block }

// NewCipher draws a new key.
func NewCipher() *Cipher {
	key := make([]byte, 32)
	rand.Read(key)
	block, err := aes.NewCipher(key)
	if err != nil {
		panic(err) // It refuses only a key of the wrong length.
	}
	return &Cipher{block}
}

// Apply encrypts or decrypts the bytes at an offset of a numbered file, from src to dst, which may be the same. Each
// offset of each file may be written only once.
func (c *Cipher) Apply(dst, src []byte, file uint64, offset int) {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[:], file)
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream, within := cipher.NewCTR(c.block, counter[:]), offset%aes.BlockSize
	stream.XORKeyStream(skipped[:within], skipped[:within])
	stream.XORKeyStream(dst, src)
}
