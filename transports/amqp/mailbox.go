package amqp

import "sync"

// A mailbox passes work to another goroutine without ever blocking whoever posts it.
type mailbox struct {
	ready chan struct{}
	mu    sync.Mutex
	work  []func()
}

func newMailbox() *mailbox { return &mailbox{ready: make(chan struct{}, 1)} }

func (m *mailbox) post(work func()) {
	m.mu.Lock()
	m.work = append(m.work, work)
	m.mu.Unlock()
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

// run does, in order, all that has been posted.
func (m *mailbox) run() {
	m.mu.Lock()
	posted := m.work
	m.work = nil
	m.mu.Unlock()
	for _, work := range posted {
		work()
	}
}
