package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"
)

// A Command says how to run a plugin.
type Command struct {
	Path string
	Args []string
	// Env holds KEY=VALUE pairs to add to the few harmless variables that a plugin inherits.
	Env []string
	// SHA256, if set, is the checksum in hexadecimal that the executable must have.
	SHA256  string
	Tracing Tracing
}

// inherited lists what is let through, because no list of what is secret could be complete.
var inherited = []string{
	"PATH", "HOME", "TMPDIR", "TZ", "LANG", "LC_ALL", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"SYSTEMROOT", "USERPROFILE", "TEMP", "TMP",
	"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR",
}

func (c Command) environment() []string {
	var env []string
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return append(env, c.Env...)
}

// verify does what go-plugin's own check cannot for a custom runner, and names both checksums.
func (c Command) verify() error {
	if c.SHA256 == "" {
		return nil
	}
	file, err := os.Open(c.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(sum, c.SHA256) {
		return fmt.Errorf("%s was not run: its SHA-256 checksum is %s, and the setting sha256 pins %s", c.Path, sum, c.SHA256)
	}
	return nil
}
