package auth

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/graftmq/graftmq/sdk"
)

const (
	// Up to calmLoginsPerSecond, every login is put to the plugins, so a change at a provider counts at once. Only the logins
	// beyond that, as when a fleet reconnects, may get an earlier answer.
	calmLoginsPerSecond = 100
	// trustFor is how long after a plugin's answer it counts as working. In a burst the calm logins keep that fresh.
	trustFor      = time.Second
	maxRemembered = 1 << 16
)

// An asker is one plugin with its recent answers. They are kept under keyed digests, and never with a password.
type asker struct {
	name       string
	plugin     Plugin
	complaints rate.Sometimes

	mu         sync.Mutex
	remembered map[digest]rememberedVerdict
	// worked has when the plugin last gave each outcome, unless it has failed since. They are kept apart because a plugin
	// that cannot reach its provider still knows that some credentials are not for it.
	worked map[sdk.AuthOutcome]time.Time
}

type rememberedVerdict struct {
	verdict
	asked, expires time.Time
}

func newAsker(name string, plugin Plugin) *asker {
	return &asker{
		name: name, plugin: plugin, complaints: rate.Sometimes{Interval: 10 * time.Second},
		remembered: map[digest]rememberedVerdict{}, worked: map[sdk.AuthOutcome]time.Time{},
	}
}

func (a *asker) recall(q inquiry) (verdict, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, now := a.remembered[q.key], time.Now()
	// An answer that was asked for while this login waited its turn is as good as its own.
	return r.verdict, now.Before(r.expires) && (r.asked.After(q.arrived) || q.inBurst && now.Sub(a.worked[r.outcome]) < trustFor)
}

func (a *asker) remember(key digest, v verdict, asked time.Time, reuseFor time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.worked[v.outcome] = now
	delete(a.remembered, key)
	if v.outcome == sdk.AuthRefused || reuseFor <= 0 {
		return
	}
	// Maps are walked from a random place, so each new answer clears away a few that have expired, or else makes room.
	looked := 0
	for other, r := range a.remembered {
		if now.After(r.expires) || len(a.remembered) >= maxRemembered {
			delete(a.remembered, other)
		}
		if looked++; looked == 4 {
			break
		}
	}
	expires := asked.Add(reuseFor)
	if !v.until.IsZero() && v.until.Before(expires) {
		expires = v.until
	}
	a.remembered[key] = rememberedVerdict{v, asked, expires}
}

func (a *asker) noteFailure() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.worked)
}
