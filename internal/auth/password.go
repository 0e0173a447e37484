package auth

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"

	"golang.org/x/crypto/argon2"
)

// MaxPasswordBytes bounds a password.
const MaxPasswordBytes = 1024

// A hash is Argon2id in the PHC string format. It names its own cost, so that old ones outlive a change of cost.
const (
	costFormat = "m=%d,t=%d,p=1"
	// These are what OWASP recommends.
	memoryKiB, passes   = 19 * 1024, 2
	saltBytes, keyBytes = 16, 32
)

func hashPassword(password string) string {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	return hashWith(password, salt, memoryKiB, passes)
}

func hashWith(password string, salt []byte, memory, time uint32) string {
	key := argon2.IDKey([]byte(password), salt, time, memory, 1, keyBytes)
	encode := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf("$argon2id$v=%d$"+costFormat+"$%s$%s", argon2.Version, memory, time, encode(salt), encode(key))
}

// passwordMatches takes as long to say no without a usable hash, so that its time does not tell which users exist.
func passwordMatches(hash, password string) bool {
	if parts := strings.Split(hash, "$"); len(parts) == 6 {
		var memory, time uint32
		_, badCost := fmt.Sscanf(parts[3], costFormat, &memory, &time)
		salt, badSalt := base64.RawStdEncoding.DecodeString(parts[4])
		if badCost == nil && badSalt == nil && time > 0 {
			return subtle.ConstantTimeCompare([]byte(hashWith(password, salt, memory, time)), []byte(hash)) == 1
		}
	}
	hashPassword(password)
	return false
}
