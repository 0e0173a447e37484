package encryption

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// A key is written as this word, its id and its secret, with colons between them.
	keyWord     = "graftmq-store-key-1"
	secretBytes = 32
	idBytes     = 8
	// maxKeyFileBytes keeps a device or a backup that is named by mistake from being read to its end.
	maxKeyFileBytes = 64 << 10
)

// A Key is the secret from which all that encrypts a store is derived.
type Key struct {
	secret []byte
	id     string
}

// NewKey draws a key.
func NewKey() *Key {
	secret := make([]byte, secretBytes)
	rand.Read(secret)
	return keyOf(secret)
}

func keyOf(secret []byte) *Key {
	k := &Key{secret: secret}
	k.id = hex.EncodeToString(k.derive("id")[:idBytes])
	return k
}

// ID names the key in stores, backups and messages. It tells nothing of the secret.
func (k *Key) ID() string { return k.id }

// String keeps the secret out of anything that prints a key.
func (k *Key) String() string { return k.id }

// Text is the content of the key's file.
func (k *Key) Text() string { return fmt.Sprintf("%s:%s:%x\n", keyWord, k.id, k.secret) }

// derive needs only HKDF's second step, since the secret is uniformly random.
func (k *Key) derive(purpose string) []byte {
	return must(hkdf.Expand(sha256.New, k.secret, purpose, secretBytes))
}

// must is for the calls of package crypto that fail only on a length, where that is a constant.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var errNoKey = errors.New("this is not a key made by graftmq store key new")

// parseKey undoes [Key.Text], and passes over blank lines and comments. Its errors quote nothing, since the file may
// hold another secret.
func parseKey(file io.Reader) (*Key, error) {
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxKeyFileBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, line := range strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.ToLower(strings.TrimSpace(line)); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%w: it is empty", errNoKey)
	}
	rest, isKey := strings.CutPrefix(lines[0], keyWord+":")
	switch {
	case !isKey:
		return nil, fmt.Errorf("%w: it does not start with %s", errNoKey, keyWord)
	case len(lines) > 1:
		return nil, fmt.Errorf("it has %d lines, where one key on one line is expected", len(lines))
	}
	id, digits, _ := strings.Cut(rest, ":")
	if secret, err := hex.DecodeString(digits); err == nil && len(secret) == secretBytes {
		if key := keyOf(secret); key.id == id {
			return key, nil
		}
	}
	return nil, errors.New("the key is cut short or has been changed: it does not match its id; take the file from your copy")
}
