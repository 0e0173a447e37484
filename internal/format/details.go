package format

import (
	"math"

	"github.com/graftmq/graftmq/internal/row"
	"github.com/graftmq/graftmq/sdk"
)

// Details are the rarer things that a copy may have. They are shared between entries, and never change.
type Details struct {
	// These six are from its subscription. Level is the SUBLEVEL of an interceptor, and otherwise zero.
	CorrelationID   []byte
	AccountingToken []byte
	AppIdentity     string
	UserData        string
	Level           int
	OmitProperties  bool

	Retained bool
	// Streamed marks the copy for a STREAMQ, which has an expiry of its own and asks for no reports.
	Streamed bool
	// Reports are those that its sender has asked for.
	Reports    Report
	DeadLetter *sdk.DeadLetter
	Header     *TransmissionHeader
	// Pending is set on [PendingQueue].
	Pending *Pending
}

// A Report is a kind of report message. Kinds are combined as bits.
type Report uint8

// The kinds of report.
const (
	ArrivalReport Report = 1 << iota
	DeliveryReport
	ExpiryReport
	ExceptionReport
)

// Pending is what the broker has yet to do for a message: to send a Report, or else to publish a copy through an Alias.
type Pending struct {
	Report Report
	// Reason is the cause of an exception.
	Reason sdk.Reason
	Alias  string
}

// With returns a changed copy of d, which may be nil.
func (d *Details) With(change func(*Details)) *Details {
	var changed Details
	if d != nil {
		changed = *d
	}
	change(&changed)
	return &changed
}

// Wants reports whether a copy with these details, which may be nil, is owed a report. A dead letter has had its last.
func (d *Details) Wants(report Report) bool {
	return d != nil && d.Reports&report != 0 && d.DeadLetter == nil
}

// appendDetails flags what format 1 lacked, so that its rows read as they are.
func appendDetails(buf []byte, d *Details) []byte {
	extended := d.Level != 0 || d.Reports != 0
	buf = row.AppendText(row.AppendText(buf, d.CorrelationID), d.AccountingToken)
	buf = row.AppendText(row.AppendText(buf, d.AppIdentity), d.UserData)
	buf = row.AppendFlags(buf, d.OmitProperties, d.Streamed, extended, d.Pending != nil)
	buf = row.AppendFlag(row.AppendFlag(buf, d.Retained), d.DeadLetter != nil)
	if letter := d.DeadLetter; letter != nil {
		buf = row.AppendText(row.AppendText(row.AppendNumber(buf, letter.Reason), letter.Queue), letter.Subscription)
		buf = row.AppendTime(buf, letter.Time)
	}
	if extended {
		buf = row.AppendNumber(row.AppendNumber(buf, d.Level), int(d.Reports))
	}
	if p := d.Pending; p != nil {
		buf = row.AppendText(row.AppendNumber(row.AppendNumber(buf, int(p.Report)), p.Reason), p.Alias)
	}
	return appendHeader(buf, d.Header)
}

func readDetails(r *row.Reader) *Details {
	d := &Details{CorrelationID: r.Bytes(), AccountingToken: r.Bytes(), AppIdentity: r.Text(), UserData: r.Text()}
	var extended, pending bool
	r.Flags(&d.OmitProperties, &d.Streamed, &extended, &pending)
	if d.Retained = r.Flag(); r.Flag() {
		d.DeadLetter = &sdk.DeadLetter{Reason: sdk.Reason(r.Number()), Queue: r.Text(), Subscription: r.Text(), Time: r.Time()}
	}
	if extended {
		d.Level, d.Reports = r.AtMost(sdk.MaxLevel), Report(r.AtMost(math.MaxUint8))
	}
	if pending {
		d.Pending = &Pending{Report(r.AtMost(math.MaxUint8)), sdk.Reason(r.Number()), r.Text()}
	}
	d.Header = readHeader(r)
	return d
}
