package auth

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// Changes and refusals have files of their own, so that no flood of refusals can push a change out of the log.
const (
	auditFolder  = "audit"
	changesFile  = "changes.jsonl"
	refusalsFile = "refusals.jsonl"

	fileMiB, olderFiles = 8, 3
	// backlogBytes bounds the lines that wait for the disk.
	backlogBytes = 8 << 20
	maxTextBytes = 8 << 10

	// Refusals have an allowance, and one that repeats the last within a second is only counted.
	refusalsPerSecond, refusalBurst = 20, 1000
)

// An Audit is the log of administrative changes and of refusals. It never makes its caller wait for its files: changes
// wait in the store, and the refusals that it cannot take are counted, in a line of their own. A nil Audit logs nothing.
type Audit struct {
	changes  *changeFile
	refusals *trail
}

// An auditEntry is one line of the log.
type auditEntry struct {
	Time    time.Time  `json:"time"`
	Event   string     `json:"event"`
	User    string     `json:"user,omitempty"`
	Address string     `json:"address,omitempty"`
	Reason  sdk.Reason `json:"reason,omitempty"`
	Detail  string     `json:"detail,omitempty"`
	Count   int        `json:"count,omitempty"`
	// ID tells whether a change that is still in the store has been logged.
	ID string `json:"id,omitempty"`
	// Unconfirmed marks a change that was under way outside the store when the broker stopped.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func (e auditEntry) line() []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // It holds only text, numbers and a time.
	return line.Bytes()
}

// OpenAudit starts a log in a broker's data folder. It makes no file before there is a line to write.
func OpenAudit(dataDir string, log *slog.Logger) *Audit {
	folder := filepath.Join(dataDir, auditFolder)
	complaints := rate.Sometimes{Interval: time.Minute}
	complain := func(err error) { complaints.Do(func() { log.Error("cannot write the audit log", "error", err) }) }
	changes := filepath.Join(folder, changesFile)
	return &Audit{&changeFile{path: changes, out: rotating(changes), complain: complain}, newTrail(rotating(filepath.Join(folder, refusalsFile)), complain)}
}

func rotating(path string) io.WriteCloser {
	return &lumberjack.Logger{Filename: path, MaxSize: fileMiB, MaxBackups: olderFiles}
}

// Refused logs a refusal. address is the client's, if it is known.
func (a *Audit) Refused(user, address string, refusal error) {
	if a != nil {
		a.refusals.add(auditEntry{Event: "refusal", User: WithoutToken(user), Address: address, Reason: sdk.ReasonOf(refusal), Detail: refusal.Error()})
	}
}

// Close writes what is waiting. Later refusals are dropped, and later changes stay in the store.
func (a *Audit) Close() {
	if a != nil {
		a.changes.close()
		a.refusals.close()
	}
}

// A trail is the file of refusals.
type trail struct {
	allowance *rate.Limiter
	wake      wake.Signal
	closing   chan struct{}
	closed    chan struct{}

	mu           sync.Mutex
	waiting      []auditEntry
	waitingBytes int
	omitted      int
	last         auditEntry
}

func newTrail(file io.WriteCloser, complain func(error)) *trail {
	t := &trail{
		allowance: rate.NewLimiter(refusalsPerSecond, refusalBurst),
		wake:      wake.New(), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go t.write(file, complain)
	return t
}

func (t *trail) add(e auditEntry) {
	const overhead = 128
	e.User, e.Address, e.Detail = clip(e.User, maxNameBytes), clip(e.Address, maxNameBytes), clip(e.Detail, maxTextBytes)
	now := time.Now().UTC()
	t.mu.Lock()
	defer t.mu.Unlock()
	e.Time = t.last.Time
	repeats := e == t.last && now.Sub(e.Time) < time.Second
	if t.waitingBytes > backlogBytes || repeats || !t.allowance.AllowN(now, 1) {
		t.omitted++
		return
	}
	e.Time = now
	t.waiting, t.last = append(t.waiting, e), e
	t.waitingBytes += overhead + len(e.User) + len(e.Detail)
	t.wake.Raise()
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

func (t *trail) write(file io.WriteCloser, complain func(error)) {
	defer close(t.closed)
	defer file.Close()
	tally := time.NewTicker(10 * time.Second)
	defer tally.Stop()
	for open := true; open; {
		withOmitted := true
		select {
		case <-t.wake:
			withOmitted = false
		case <-tally.C:
		case <-t.closing:
			open = false
		}
		for _, e := range t.take(withOmitted) {
			if _, err := file.Write(e.line()); err != nil {
				complain(err)
				t.mu.Lock()
				t.omitted += max(e.Count, 1)
				t.mu.Unlock()
			}
		}
	}
}

func (t *trail) take(withOmitted bool) []auditEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := t.waiting
	t.waiting, t.waitingBytes = nil, 0
	if withOmitted && t.omitted > 0 {
		entries = append(entries, auditEntry{Time: time.Now().UTC(), Event: "omitted", Count: t.omitted})
		t.omitted = 0
	}
	return entries
}

func (t *trail) close() {
	close(t.closing)
	<-t.closed
}
