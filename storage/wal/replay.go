package wal

import (
	"bytes"
	"fmt"
	"os"
	"slices"
)

// A logEnd is where the log's sound records end.
type logEnd struct {
	sequence   uint64 // The last sound record's.
	path       string // The last segment.
	lastRecord int64  // Where its last sound record starts.
	size       int64  // Where that ends.
	torn       []byte // What follows, unless that is only padding.
}

// replay applies the records after a checkpoint, which always ends a segment. It changes no file.
func replay(dir string, st state, checkpoint uint64, apply func(record)) (logEnd, error) {
	segments, err := listSegments(dir)
	if err != nil {
		return logEnd{}, err
	}
	segments = slices.DeleteFunc(segments, func(first uint64) bool { return first <= checkpoint })
	if len(segments) == 0 {
		return logEnd{}, damaged(segmentPath(dir, checkpoint+1), "this log segment is missing")
	}
	end := logEnd{sequence: checkpoint}
	for _, first := range segments {
		switch {
		case len(end.torn) > 0:
			return end, end.unreadable("later segments follow")
		case first != end.sequence+1 && end.path == "":
			return end, damaged(segmentPath(dir, checkpoint+1), "this log segment is missing, or %s is older than the log", tableName)
		case first != end.sequence+1:
			return end, damaged(end.path, "there is a gap in the log: this segment ends at commit %d and the next starts at %d, so it is cut short or %s is missing",
				end.sequence, first, segmentPath(dir, end.sequence+1))
		}
		if end, err = replaySegment(segmentPath(dir, first), st.seed(), end.sequence, apply); err != nil {
			return end, err
		}
	}
	switch {
	case len(end.torn) > 0 && st.Clean:
		return end, end.unreadable("the store was shut down cleanly")
	case holdsRecordAfter(end.torn, st.seed(), end.sequence+1):
		return end, end.unreadable("later commits follow")
	case end.sequence < st.Sequence, st.Clean && end.sequence != st.Sequence:
		return end, damaged(end.path, "the log ends at commit %d, but %s records commit %d", end.sequence, stateName, st.Sequence)
	}
	return end, nil
}

func replaySegment(path string, s seed, previous uint64, apply func(record)) (logEnd, error) {
	end := logEnd{sequence: previous, path: path}
	data, err := os.ReadFile(path)
	if err != nil {
		return end, err
	}
	for {
		framed, rest := unframe(data[end.size:])
		r := record(framed)
		switch {
		case !r.isSound(s) || int64(len(data)-len(rest)) != end.size+framedSize(r):
			if tail := data[end.size:]; len(bytes.TrimLeft(tail, "\x00")) > 0 {
				end.torn = tail
			}
			return end, nil
		case r[versionAt] != recordVersion:
			return end, newerFormat(path, uint32(r[versionAt]), recordVersion)
		case r.sequence() != end.sequence+1:
			return end, damaged(path, "commit %d is at byte %d, where commit %d belongs", r.sequence(), end.size, end.sequence+1)
		}
		apply(r)
		end.sequence, end.lastRecord, end.size = r.sequence(), end.size, end.size+framedSize(r)
	}
}

// holdsRecordAfter looks for the header of a commit later than sequence. One commit is in flight at a time,
// so such a header proves that the unreadable one before it was acknowledged.
func holdsRecordAfter(data []byte, s seed, sequence uint64) bool {
	for ; len(data) >= headerBytes; data = data[1:] {
		r := record(data)
		if r[versionAt] == recordVersion && r.sequence() > sequence && r.sequence()-sequence < 1<<24 && r.headerIsSound(s) {
			return true
		}
	}
	return false
}

func (end logEnd) unreadable(whyNotTorn string) error {
	return damaged(end.path, "commit %d at byte %d is unreadable, and %s", end.sequence+1, end.size, whyNotTorn)
}

// repair sets a torn record aside, and leaves the last segment with whole, durable records only.
func (end logEnd) repair(c config, epoch uint64) error {
	if len(end.torn) > 0 {
		aside := c.path(fmt.Sprintf("%s%d-epoch-%d", tornPrefix, end.sequence+1, epoch))
		if err := c.disk.createFile(aside, end.torn); err != nil {
			return markFull(err)
		}
		c.log.Warn("cut an unfinished commit from the end of the log",
			"file", end.path, "offset", end.size, "commit", end.sequence+1, "kept", aside)
	}
	if err := os.Truncate(end.path, end.size); err != nil {
		return err
	}
	return c.disk.rewrite(end.path, end.lastRecord, end.size)
}

// newerFormat is not damage: a later version can read the file.
func newerFormat(path string, found, known uint32) error {
	return fmt.Errorf("%s has format version %d, and this GraftMQ reads up to version %d: use a newer one", path, found, known)
}
