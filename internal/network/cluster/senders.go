package cluster

import (
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// senderCheckInterval is how stale the status of a CLUSSDR channel that is not in use may be.
const senderCheckInterval = 5 * time.Second

// noteOutcome shows, in the status of a CLUSSDR channel, why it leads to no repository that serves.
func (s *Service) noteOutcome(contact Contact, err error) {
	if contact.Broker != "" {
		return
	}
	if err != nil && sdk.ReasonOf(err) == sdk.ReasonUnexpected {
		err = sdk.Errorf(sdk.ReasonChannelUnavailable, "%s", Cause(err))
	}
	s.node.Complain(contact.Channel, err)
}

// checkSenders tries the CLUSSDR channels of each membership that is served by another way, so that a wrong CONNAME
// shows before it is needed, and a repository that is back shows too.
func (s *Service) checkSenders() {
	for {
		select {
		case <-time.After(senderCheckInterval):
		case <-s.ctx.Done():
			return
		}
		d := s.definitions.Load()
		for _, idle := range s.idleSenders(d) {
			_, err := s.call(s.ctx, idle.Contact, request{Cluster: idle.Cluster, From: d.of(idle.Cluster).Member})
			if s.ctx.Err() == nil {
				s.noteOutcome(idle.Contact, err)
			}
		}
	}
}

func (s *Service) idleSenders(d *definitions) (idle []Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for cluster, m := range s.memberships {
		for _, sender := range d.of(cluster).senders {
			if m.repository != "" && sender != m.through {
				idle = append(idle, Peer{sender, cluster})
			}
		}
	}
	return idle
}
