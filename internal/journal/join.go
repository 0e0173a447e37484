package journal

import (
	"cmp"
	"sync"
)

// JoinAnswers is for an answer that waits for several commits, such as those of other brokers. It returns a function that
// needs no lock, and that calls done with the first failure once it has itself been called so many times. done may be nil.
func JoinAnswers(parts int, done func(error)) func(error) {
	var mu sync.Mutex
	var failure error
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		failure = cmp.Or(failure, err)
		if parts--; parts == 0 && done != nil {
			done(failure)
		}
	}
}
