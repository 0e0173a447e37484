package auth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A disk is a file whose writes call before first.
type disk struct {
	bytes.Buffer
	before func() error
}

func (d *disk) Write(p []byte) (int, error) {
	if d.before != nil {
		if err := d.before(); err != nil {
			return 0, err
		}
	}
	return d.Buffer.Write(p)
}

func (*disk) Close() error { return nil }

func (d *disk) tally(t *testing.T) (written, omitted int) {
	for line := range bytes.Lines(d.Bytes()) {
		var e auditEntry
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		if omitted += e.Count; e.Event != "omitted" {
			written++
		}
	}
	return written, omitted
}

var quiet = slog.New(slog.DiscardHandler)

func TestAFloodOfRefusalsIsCountedAndHidesNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes, refusals disk
		audit := newAudit(&changes, &refusals, quiet)
		for i := range 5000 {
			audit.Refused(fmt.Sprint(i/2), "", sdk.ReasonNotAuthorized)
			audit.Changed("admin", "the same change")
		}
		audit.Close()
		if written, omitted := refusals.tally(t); written != refusalBurst || written+omitted != 5000 {
			t.Errorf("%d refusals written and %d omitted", written, omitted)
		}
		if written, _ := changes.tally(t); written != 5000 {
			t.Errorf("%d changes written", written)
		}
	})
}

func TestAStalledDiskHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended := make(chan struct{})
		changes := disk{before: func() error { <-mended; return nil }}
		audit := newAudit(&changes, &disk{}, quiet)
		for range 3000 {
			audit.Changed("admin", strings.Repeat("x", 2*maxTextBytes))
		}
		close(mended)
		audit.Close()
		if written, omitted := changes.tally(t); omitted == 0 || written+omitted != 3000 {
			t.Errorf("%d written and %d omitted", written, omitted)
		}
	})
}

func TestWhatAFullDiskLostIsCountedOnceItIsMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mendedAt := time.Now().Add(time.Minute)
		changes := disk{before: func() error {
			if time.Now().Before(mendedAt) {
				return errors.New("no space")
			}
			return nil
		}}
		var log bytes.Buffer
		audit := newAudit(&changes, &disk{}, slog.New(slog.NewTextHandler(&log, nil)))
		audit.Changed("admin", "lost")
		time.Sleep(2 * time.Minute)
		audit.Changed("admin", "kept")
		audit.Close()
		if written, omitted := changes.tally(t); written != 1 || omitted != 1 || !strings.Contains(log.String(), "no space") {
			t.Errorf("%d written and %d omitted; the log has %q", written, omitted, log.String())
		}
	})
}

func TestTheFilesAreBounded(t *testing.T) {
	folder := t.TempDir()
	file := rotating(filepath.Join(folder, changesFile))
	defer file.Close()
	for range (olderFiles + 3) * fileMiB {
		if _, err := file.Write(make([]byte, 1<<20)); err != nil {
			t.Fatal(err)
		}
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if files, _ := os.ReadDir(folder); len(files) > 1 && len(files) <= olderFiles+1 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("the folder has %v", files)
		}
	}
}
