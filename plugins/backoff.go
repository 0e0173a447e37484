package plugins

import "time"

const (
	firstPause   = 25 * time.Millisecond
	workingPause = 100 * time.Millisecond
	longestPause = 5 * time.Second
)

// A backoff is the pause before the next start: none at first, then doubling.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	pause := time.Duration(*b)
	*b = backoff(min(max(2*pause, firstPause), longestPause))
	return pause
}

// credit shortens the pause after a life that was of use. A plugin that one client's messages crash then
// keeps serving the others.
func (b *backoff) credit(lived time.Duration, worked bool) {
	switch {
	case lived >= 10*time.Second:
		*b = 0
	case worked || lived >= time.Second:
		*b = min(*b, backoff(workingPause))
	}
}
