package core

import "time"

// maxLinger is the longest that acknowledgements, or a channel's batch, wait for a sender that does not come back after all.
const maxLinger = time.Millisecond

// A pace keeps acknowledgements from taking a sender's turn at the disk. A sender that waits for its answers comes
// back just after its consumers have acknowledged, and would so wait for two syncs where one serves both. The same
// goes for a channel that puts its messages in doubt. This is the one place where work waits for more work, and no
// send ever does.
type pace struct {
	// answered is when the last group with messages was on disk, and took is how long that had taken.
	answered time.Time
	took     time.Duration
	// prompt is set if that group's first message had followed the answers before it more closely than two commits.
	prompt bool
}

func (p *pace) note(g *group, sealed time.Time) {
	if len(g.messages) > 0 {
		now := time.Now()
		*p = pace{answered: now, took: now.Sub(sealed), prompt: g.firstMessage.Sub(p.answered) < 2*p.took}
	}
}

// linger waits for urgent work, if a sender is expected.
func (p *pace) linger(urgent <-chan struct{}) {
	if !p.prompt || len(urgent) > 0 {
		return
	}
	select {
	case <-urgent:
	case <-time.After(maxLinger - time.Since(p.answered)):
		p.prompt = false
	}
}
