package broker

import (
	"strconv"

	"github.com/graftmq/graftmq/internal/dedup"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/report"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// The functions in this file read what a sender asks of the broker by a message's properties. They run without the lock.

// readRequests drops what only a broker may say, and signs a message that the broker will later act on for its sender.
func (s *Session) readRequests(m *sdk.Message, t *Target) error {
	var asks bool
	if m.Properties, asks = validate.SendersProperties(m.Properties); s.relays {
		return nil
	}
	if m.Annotations = validate.Without(m.Annotations, format.SenderAnnotation, format.StreamedAnnotation); !asks {
		return nil
	}
	if retain, _ := validate.Number(m.Properties[sdk.RetainProperty]); !t.IsPut() {
		m.Retain, m.Properties = m.Retain || retain == 1, validate.Without(m.Properties, sdk.RetainProperty)
		return nil // As in MQ, the copies of a publication make no reports.
	}
	rights.Sender{Principal: s.principal}.Sign(m)
	reports, err := report.Asked(m)
	if reports == 0 {
		return err
	}
	// Another broker that sends a report here relies on this check.
	if err := s.target(targetKey{Destination: report.Destination(m)}).Err; err != nil {
		return sdk.Errorf(sdk.ReasonOf(err), "the message asks for a report, which could not go to its reply-to address: %s", validate.Detail(err))
	}
	return nil
}

// identify gives p the id by which a duplicate of it would be known. An interceptor's republishing has none.
func (s *Session) identify(p *Publication) {
	t := p.Target
	given := p.Message.Properties[sdk.DuplicateProperty]
	if given == nil && !t.checksIDs || p.Err != nil || s.relays || p.Topic != nil && t.key.belowTop {
		return
	}
	if t.idScope == "" {
		t.idScope = strconv.Quote(s.principal.User) + t.describe()
	}
	p.id, p.Err = dedup.NewLookup(t.idScope, given, p.send.Message.ID)
}
