package transit

import (
	"bytes"
	"io"
	"testing"
)

func TestTheSpoolShowsNothingOfABody(t *testing.T) {
	b, text := newBudget(t, SmallBytes), bytes.Repeat([]byte("a secret "), 70_000)
	bodies := []*Body{b.NewBody(0), b.NewBody(0)}
	for _, body := range bodies {
		defer body.Release()
		for _, piece := range [][]byte{text[:7], text[7:300_001], text[300_001:]} {
			_, err := body.Write(piece)
			must(t, err)
		}
	}
	file, err := io.ReadAll(io.NewSectionReader(b.spool.file, 0, b.spool.blocks*blockBytes))
	must(t, err)
	if len(file) < 2*len(text) || bytes.Contains(file, []byte("a secret")) || bytes.Count(file, file[:16]) > 1 {
		t.Errorf("the spool has %d bytes, and the text or two bodies that are encrypted alike", len(file))
	}
	for _, body := range bodies {
		got, err := body.Bytes(t.Context())
		if body.Release(); err != nil || !bytes.Equal(got, text) {
			t.Errorf("the body differs, or an error: %v", err)
		}
	}
}
