package postgres

import "time"

const (
	// margin is added to the owner's lease, so that one which is cut off has stopped serving before a standby starts.
	margin = time.Second
	// headStart is how long a standby leaves a free lock to the last owner after an outage of the database.
	headStart = 2 * time.Second
	// longestStep is the most that the time between two looks counts for. If the standby or the database stood still,
	// the owner is not to blame.
	longestStep = time.Second
)

// An observation is what a standby sees of the owner.
type observation struct {
	position
	renewals int64
	lease    time.Duration
	// backend is the server process that holds the lock, or 0.
	backend     int32
	application string
}

// A watch follows the owner over one session. It reads no clock but the standby's own.
type watch struct {
	// reconnected says that the session follows a lost one, and has seen no owner yet.
	reconnected bool
	last        observation
	lastAt      time.Time
	// still is how long the observation has been the same.
	still time.Duration
}

func (w *watch) note(o observation, now time.Time) {
	if w.lastAt.IsZero() || o != w.last {
		w.still = 0
	} else {
		w.still += min(now.Sub(w.lastAt), longestStep)
	}
	w.last, w.lastAt, w.reconnected = o, now, w.reconnected && o.backend == 0
}

func (w *watch) hasExpired() bool { return w.still >= w.last.lease+margin }

func (w *watch) expectsOwnerBack() bool { return w.reconnected && w.still < headStart }
