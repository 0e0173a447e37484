package encryption

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"slices"
)

// A ciphertext is a salt, a count, and then the output of AES-256-GCM. Each commit draws a salt, from which it derives a
// key of its own, and its values' counts are their nonces. So no key meets one of GCM's limits however long a store
// lives, and no state is kept that a crash, a restored backup or a cloned machine could use twice.
const (
	saltBytes  = 16
	countBytes = 4
	headBytes  = saltBytes + countBytes
	nonceBytes = 12
	// Overhead is how much longer a ciphertext is than its plain text.
	Overhead = headBytes + 16
)

// A salted is the cipher for one salt. One goroutine uses it at a time.
type salted struct {
	key   *Key
	salt  [saltBytes]byte
	aead  cipher.AEAD
	nonce [nonceBytes]byte
}

func (s *salted) use(salt [saltBytes]byte) {
	s.salt, s.aead = salt, must(cipher.NewGCM(must(aes.NewCipher(s.key.derive("values "+string(salt[:]))))))
}

// An encrypter encrypts the values of one commit, of which there are far fewer than a count can number.
type encrypter struct {
	salted
	count uint32
}

func newEncrypter(key *Key) *encrypter {
	var salt [saltBytes]byte
	rand.Read(salt[:])
	e := &encrypter{salted: salted{key: key}}
	e.use(salt)
	return e
}

// encrypt appends a ciphertext that is valid only in that context. plain may lie headBytes past the end of dst.
func (e *encrypter) encrypt(dst, plain, context []byte) []byte {
	e.count++
	binary.BigEndian.PutUint32(e.nonce[:], e.count)
	dst = append(append(dst, e.salt[:]...), e.nonce[:countBytes]...)
	return e.aead.Seal(dst, e.nonce[:], plain, context)
}

// decrypt keeps the cipher for the next value, which is often of the same commit.
func (s *salted) decrypt(ciphertext, context []byte) (plain []byte, ok bool) {
	if len(ciphertext) < Overhead {
		return nil, false
	}
	if salt := [saltBytes]byte(ciphertext); s.aead == nil || salt != s.salt {
		s.use(salt)
	}
	copy(s.nonce[:], ciphertext[saltBytes:headBytes])
	plain, err := s.aead.Open(nil, s.nonce[:], ciphertext[headBytes:], context)
	return slices.Clip(plain), err == nil
}

// Encrypt appends a ciphertext to dst, which must not overlap plain. It can be decrypted only in the same context.
func (k *Key) Encrypt(dst, plain, context []byte) []byte {
	return newEncrypter(k).encrypt(dst, plain, context)
}

// Decrypt undoes [Key.Encrypt], and reports whether the ciphertext is sound.
func (k *Key) Decrypt(ciphertext, context []byte) (plain []byte, ok bool) {
	return (&salted{key: k}).decrypt(ciphertext, context)
}
