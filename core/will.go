package core

import (
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A willRecord is a will with all that it takes to send it after its session, or the broker, has gone.
type willRecord struct {
	Principal   Principal
	Application string
	Delay       time.Duration
	// Send has no message, because JSON would lose the types of its properties. Message is that, encoded.
	Send    sdk.Send `json:",omitzero"`
	Message []byte
}

// checkWill refuses at once a will that could not be sent now. It runs without the lock.
func (s *Session) checkWill(will *sdk.Will) error {
	var p publication
	s.prepare(&p, &will.Send, time.Now(), nil)
	return p.err
}

func recordWill(s *Session, will *sdk.Will) *willRecord {
	if will == nil {
		return nil
	}
	record := &willRecord{Principal: s.principal, Application: s.application, Delay: will.Delay, Send: will.Send}
	record.Message, record.Send.Message = appendMessage(nil, &will.Send.Message), sdk.Message{}
	return record
}

// sendWill sends the client's will, if it still has one, in the background.
func (b *Broker) sendWill(c *client) {
	will, id := c.Will, c.Key.ID
	if c.Will = nil; will == nil || b.stopped != nil {
		return
	}
	report := func(err error) {
		if err != nil {
			b.options.Log.Warn("a lost client's will could not be sent", "client", id, "cause", err)
		}
	}
	b.wills.Go(func() {
		message, err := decodeMessage(nil, will.Message)
		if report(err); err != nil {
			return
		}
		send := will.Send
		send.Message = *message
		executor := b.newSession(will.Principal, will.Application)
		executor.posthumous = true
		executor.Send(b.ctx, []sdk.Send{send}, func(results []sdk.Result) { report(results[0].Err) })
	})
}
