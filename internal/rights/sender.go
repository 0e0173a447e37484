package rights

import (
	"maps"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/row"
	"github.com/graftmq/graftmq/sdk"
)

// A Sender is whose rights the broker has when it later acts on a message, by sending a report or obeying a command.
type Sender struct {
	Principal
	// Vouched is set if the message came from a broker that is trusted in full, and which has checked the sender's right to
	// its reply queue. Channel is set if it came by a channel with an MCAUSER instead. The principal is then that user.
	Vouched, Channel bool
}

// Sign records the sender in a message that is not yet shared.
func (s Sender) Sign(m *sdk.Message) {
	annotations := make(map[string][]byte, len(m.Annotations)+1)
	maps.Copy(annotations, m.Annotations)
	annotations[format.SenderAnnotation] = row.AppendText(row.AppendFlags(nil, s.Unrestricted, s.Anonymous, s.Vouched, s.Channel), s.User)
	m.Annotations = annotations
}

// SenderOf undoes [Sender.Sign]. A publication has no sender, since its copies go wherever subscribers choose.
func SenderOf(m *sdk.Message) (s Sender, signed bool) {
	signature := m.Annotations[format.SenderAnnotation]
	if signature == nil || m.Topic != "" {
		return s, false
	}
	r := row.Read(signature)
	r.Flags(&s.Unrestricted, &s.Anonymous, &s.Vouched, &s.Channel)
	s.User = r.Text()
	return s, r.Done()
}

// Now returns the rights that the sender still has. One that had all of them only because the broker asked for no login has
// lost them once it does.
func (s Sender) Now(authority Authority) Principal {
	if s.Anonymous && !authority.IsOpen() {
		return Principal{User: s.User}
	}
	return s.Principal
}

// ForReport returns the rights with which a report about m is sent. local is set if m was first sent at this broker. A report
// back to the sender's own broker needs none, if that has vouched for it.
func ForReport(m *sdk.Message, local bool, authority Authority) Principal {
	s, _ := SenderOf(m)
	if s.Vouched && !local && m.ReplyTo.Queue != "" && m.ReplyTo.Broker == m.Origin {
		return Principal{User: m.User, Unrestricted: true}
	}
	return s.Now(authority)
}

// Countersign signs afresh a message that has come by a channel, if another broker has signed it. A right there is none here,
// so the sender has the rights of its name at this broker, or of the channel's MCAUSER.
func Countersign(m *sdk.Message, channel Principal, authority Authority) {
	switch before, signed := SenderOf(m); {
	case m.Annotations[format.SenderAnnotation] == nil:
	case !signed || before.Channel || before.User != m.User:
		m.Annotations = maps.Clone(m.Annotations)
		delete(m.Annotations, format.SenderAnnotation)
	case !channel.Unrestricted:
		Sender{Principal: channel, Channel: true}.Sign(m)
	default:
		open := authority.IsOpen()
		Sender{Principal: Principal{User: m.User, Unrestricted: open, Anonymous: open}, Vouched: true}.Sign(m)
	}
}
