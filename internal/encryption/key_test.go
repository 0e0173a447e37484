package encryption

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/graftmq/graftmq/internal/format"
)

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	key := NewKey()
	line := strings.TrimSpace(key.Text())
	for name, text := range map[string]string{
		"as written": key.Text(), "no line end": line, "Windows": "\ufeff" + line + "\r\n", "old Mac": "# a note\r" + line + "\r",
		"spaces": "\n\n \t" + line + "\u00a0 \n\n", "comments": "# QM1, from March\n" + line + "\n# ask operations\n", "capitals": strings.ToUpper(line),
		"PowerShell": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n")),
	} {
		if got, err := parseKey(strings.NewReader(text)); err != nil || !bytes.Equal(got.secret, key.secret) {
			t.Errorf("%s: %v", name, err)
		}
	}
	digits := hex.EncodeToString(key.secret)
	for text, words := range map[string]string{
		"": "it is empty", "# only a note\n": "it is empty", digits: "does not start with", string(key.secret) + "\x00": "not a key",
		line[:len(line)-2]: "cut short", line + "00": "cut short", line[:60] + "\n" + line[60:]: "2 lines", key.Text() + NewKey().Text(): "2 lines",
		strings.Replace(line, digits, hex.EncodeToString(NewKey().secret), 1): "has been changed",
	} {
		if _, err := parseKey(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), digits[:8]) {
			t.Errorf("%q gave %v, want %q", text, err, words)
		}
	}
	if printed := fmt.Sprintf("%v %+v %s", key, Keys{Current: key}, key); printed != fmt.Sprintf("%s {Current:%[1]s Previous:<nil>} %[1]s", key.id) {
		t.Errorf("a key prints as %s", printed)
	}
}

var newReference = flag.Bool("new-reference", false, "write the reference store, if there is none")

// TestReferenceStoreStillOpens holds every release to the derivation of keys, the layouts and the index of the first.
func TestReferenceStoreStillOpens(t *testing.T) {
	const path = "testdata/format1.txt"
	key := keyOf(bytes.Repeat([]byte{7}, secretBytes))
	made := newRig(t, key)
	for _, kind := range []byte("ABCDGHKLMNOPQRSTUWXYceilmqrx") {
		made.commit(put(string(format.Kind(kind).Named("0123456789abcdefghijklmnopqrstuvwxyzABCD")), "value"))
	}
	for i := range maxEntries {
		made.commit(put(fmt.Sprint("r", i), "v"))
	}
	if _, err := os.Stat(path); err != nil && *newReference {
		var lines []byte
		for _, key := range slices.Sorted(maps.Keys(made.stored())) {
			lines = fmt.Appendf(lines, "%x %x\n", key, made.stored()[key])
		}
		made.check(os.WriteFile(path, lines, 0o644))
	}

	r := newRig(t, nil)
	for line := range strings.Lines(string(must(os.ReadFile(path)))) {
		var key, value string
		_, err := fmt.Sscanf(line, "%x %x", &key, &value)
		r.check(err)
		r.commit(put(key, value))
	}
	r.want = made.want
	r.check(r.open(Keys{Current: key}))
	r.expectWhole()
}
