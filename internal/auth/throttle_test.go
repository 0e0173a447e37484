package auth

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const hashTime = 30 * time.Millisecond

// A rig is a checker whose hash is the password itself, and takes hashTime on a test's clock.
type rig struct {
	*passwordChecker
	t      *testing.T
	hashes atomic.Int64
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.passwordChecker = newPasswordChecker(func(hash, password string) bool {
			r.hashes.Add(1)
			time.Sleep(hashTime)
			return hash == password
		})
		test(r)
	})
}

// try logs in as a user whose password is "right", and returns how long that took.
func (r *rig) try(source, password string) time.Duration {
	start := time.Now()
	if right, err := r.check(r.t.Context(), attempt{source, "app"}, password, "right"); err != nil || (right == currentPassword) != (password == "right") {
		r.t.Errorf("%q: got %v, %v", password, right, err)
	}
	return time.Since(start)
}

func TestAStormOfRightPasswordsCostsFewHashes(t *testing.T) {
	withRig(t, func(r *rig) {
		var devices sync.WaitGroup
		for i := range 2000 {
			devices.Go(func() { r.try(fmt.Sprint(i%500), "right") })
		}
		devices.Wait()
		if hashes := r.hashes.Load(); hashes > int64(cap(r.throttle.hashers)) || len(r.throttle.gates) > 0 {
			t.Errorf("%d hashes, and %d gates left", hashes, len(r.throttle.gates))
		}
		if right, _ := r.check(r.t.Context(), attempt{"0", "app"}, "right", "changed"); right != noPassword {
			t.Error("a remembered password outlived its change")
		}
	})
}

func TestGuessingIsSlowedOnlyForTheGuesser(t *testing.T) {
	withRig(t, func(r *rig) {
		start := time.Now()
		var guesses sync.WaitGroup
		for i := range maxWaiting {
			guesses.Go(func() { r.try("guesser", fmt.Sprint(i)) })
		}
		time.Sleep(10 * time.Second)
		if took := r.try("elsewhere", "right"); took > 2*hashTime {
			t.Errorf("the user waited %v", took)
		}
		guesses.Wait()
		if took := time.Since(start); took < maxWaiting/2*mostWait {
			t.Errorf("%d guesses at once took only %v", maxWaiting, took)
		}
		if took := r.try("guesser", "right"); took != mostWait {
			t.Errorf("a right guess took %v, which tells it from a wrong one", took)
		}
		time.Sleep(2 * forgiveAfter)
		if took := r.try("guesser", "typo") + r.try("guesser", "right"); took != hashTime {
			t.Errorf("after a pause, a typo cost %v", took)
		}
	})
}

func TestACrowdOfGuessesIsRefusedUnread(t *testing.T) {
	withRig(t, func(r *rig) {
		var refused atomic.Int64
		var guesses sync.WaitGroup
		for i := range 1000 {
			guesses.Go(func() {
				if _, err := r.check(r.t.Context(), attempt{"guesser", "app"}, fmt.Sprint(i), "right"); err != nil {
					refused.Add(1)
				}
			})
		}
		time.Sleep(firstWait)
		if want := int64(1000 - freeFailures - 1 - maxWaiting); refused.Load() != want {
			t.Errorf("%d were refused at once, want %d", refused.Load(), want)
		}
		guesses.Wait()
		r.try("guesser", "right")
	})
}

func TestRepeatingOneWrongPasswordHoldsUpNobody(t *testing.T) {
	withRig(t, func(r *rig) {
		for range 100 {
			r.try("gateway", "stale")
		}
		if took := r.try("gateway", "right"); took != hashTime || r.hashes.Load() != 2 {
			t.Errorf("took %v after %d hashes", took, r.hashes.Load())
		}
	})
}

func TestHangingUpIsNoFreeGuess(t *testing.T) {
	withRig(t, func(r *rig) {
		r.try("elsewhere", "right")
		for range cap(r.throttle.hashers) {
			r.throttle.hashers <- struct{}{}
		}
		for i := range freeFailures + 1 {
			ctx, cancel := context.WithTimeout(r.t.Context(), time.Millisecond)
			if _, err := r.check(ctx, attempt{"guesser", "app"}, fmt.Sprint(i), "right"); err == nil {
				t.Error("an answer came without a hash")
			}
			cancel()
		}
		if took := r.try("guesser", "right"); took != firstWait {
			t.Errorf("the next try waited %v", took)
		}
	})
}

func TestSources(t *testing.T) {
	for address, want := range map[string]string{
		"192.0.2.1:5": "192.0.2.1", "[::ffff:192.0.2.1]:5": "192.0.2.1", "[2001:db8::7]:5": "2001:db8::/64", "[::1]:5": "::1", "pipe": "",
	} {
		if got := sourceOf(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestPasswordHashes(t *testing.T) {
	// The example of the Argon2 reference implementation, at its own cost.
	const reference = "$argon2id$v=19$m=65536,t=2,p=1$c29tZXNhbHQ$CTFhFdXPJO1aFaMaO6Mm5c8y7cJHAph8ArZWb2GRPPc"
	if !passwordMatches(reference, "password") {
		t.Error("the reference hash does not match")
	}
	hash := hashPassword("secret")
	if !passwordMatches(hash, "secret") || passwordMatches(hash, "Secret") || passwordMatches("", "") || hash == hashPassword("secret") {
		t.Errorf("%s is not a salted hash of the password alone", hash)
	}
}
