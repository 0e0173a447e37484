package demo

import (
	"context"
	"fmt"
	"time"
)

// The parameters of ANSI's "select graphic rendition".
const (
	plain   = "0"
	bold    = "1"
	dim     = "2"
	red     = "31"
	green   = "32"
	yellow  = "33"
	magenta = "35"
	cyan    = "36"
)

// A screen prints at a reader's pace until ctx ends.
type screen struct {
	Options
	ctx      context.Context
	headings int
}

func (s *screen) heading(text string) {
	if s.headings++; s.headings > 1 {
		s.pause()
		fmt.Fprintln(s.Out)
	}
	fmt.Fprintln(s.Out, s.paint(bold, fmt.Sprintf("%d. %s", s.headings, text)))
	s.pause()
}

func (s *screen) print(line string) { fmt.Fprintln(s.Out, "   "+line) }

func (s *screen) say(format string, args ...any) {
	s.print(fmt.Sprintf(format, args...))
	s.pause()
}

func (s *screen) pause() {
	select {
	case <-time.After(s.Pause):
	case <-s.ctx.Done():
	}
}

func (s *screen) paint(colour, text string) string {
	if !s.Colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
