// Package report reads which report messages a sender asks for, and makes them. The properties and their values are those
// that IBM documents for JMS. It keeps no state.
package report

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A kind of report is asked for by a property. Its value is the option, or 3 or 7 times that for the start or the whole of the
// message too.
type kind struct {
	report   format.Report
	name     string
	property string
	option   int64
	feedback int64
}

var kinds = [...]kind{
	{format.ArrivalReport, "arrival", "JMS_IBM_Report_COA", 0x100, 259},
	{format.DeliveryReport, "delivery", "JMS_IBM_Report_COD", 0x800, 260},
	{format.ExpiryReport, "expiry", "JMS_IBM_Report_Expiration", 0x200000, 258},
	{format.ExceptionReport, "exception", "JMS_IBM_Report_Exception", 0x1000000, 0},
}

const (
	withData, withFullData = 3, 7
	// dataBytes is how much of the body a report with data has.
	dataBytes = 100

	passMessageID, passCorrelationID = "JMS_IBM_Report_Pass_Msg_ID", "JMS_IBM_Report_Pass_Correl_ID"
	// reportType is MQMT_REPORT.
	reportType = 4
)

// Asked returns the reports that a message asks for, or why it asks wrongly.
func Asked(m *sdk.Message) (asked format.Report, _ error) {
	for _, k := range kinds {
		value, given := m.Properties[k.property]
		switch n, ok := validate.Number(value); {
		case !given || ok && n == 0:
		case n == k.option || n == withData*k.option || n == withFullData*k.option:
			asked |= k.report
		default:
			return 0, sdk.Errorf(sdk.ReasonReportOptions, "%s must be %d, or %d with the start of the body, or %d with all of it",
				k.property, k.option, withData*k.option, withFullData*k.option)
		}
	}
	if asked != 0 && m.ReplyTo.Queue == "" && m.ReplyTo.Topic == "" {
		return 0, sdk.Errorf(sdk.ReasonMissingReplyTo, "the message asks for a report, and has no reply-to address; give it one, or leave out its JMS_IBM_Report properties")
	}
	return asked, nil
}

// Names lists some reports in words.
func Names(reports format.Report) (names []string) {
	for _, k := range kinds {
		if reports&k.report != 0 {
			names = append(names, k.name)
		}
	}
	return names
}

// Destination is where a message's reports go.
func Destination(m *sdk.Message) sdk.Destination {
	if m.ReplyTo.Queue != "" {
		return sdk.Destination{Queue: m.ReplyTo.QueueAddress()}
	}
	return sdk.Destination{Topic: m.ReplyTo.Topic}
}

// About returns a report about a message. reason is for an exception. The report has copies of the small parts, which would
// otherwise keep the whole message in memory.
func About(m *sdk.Message, report format.Report, reason sdk.Reason) sdk.Send {
	to := Destination(m)
	r := sdk.Message{Topic: to.Topic, CorrelationID: bytes.Clone(m.ID), Priority: m.Priority, Persistent: m.Persistent, Properties: map[string]any{}}
	for _, k := range kinds {
		if k.report != report {
			continue
		}
		switch option, _ := validate.Number(m.Properties[k.property]); option / k.option {
		case withFullData:
			r.Body, r.ContentType, r.Type = m.Body, m.ContentType, m.Type
			copyProperties(r.Properties, m.Properties)
		case withData:
			r.Body = bytes.Clone(m.Body[:min(len(m.Body), dataBytes)])
		}
		r.Properties["JMS_IBM_MsgType"], r.Properties["JMS_IBM_Feedback"] = int64(reportType), cmp.Or(k.feedback, int64(reason))
	}
	for _, name := range [...]string{"traceparent", "tracestate"} {
		if value, has := m.Properties[name]; has {
			r.Properties[name] = value
		}
	}
	if n, _ := validate.Number(m.Properties[passMessageID]); n != 0 {
		r.ID = bytes.Clone(m.ID)
	}
	if n, _ := validate.Number(m.Properties[passCorrelationID]); n != 0 {
		r.CorrelationID = bytes.Clone(m.CorrelationID)
	}
	return sdk.Send{Message: r, Queue: to.Queue, ExplicitPersistence: true, ExplicitPriority: true}
}

// copyProperties leaves out those that would have the broker act on the report.
func copyProperties(to, from map[string]any) {
	for name, value := range from {
		if !strings.HasPrefix(name, "JMS_IBM_R") && !validate.IsCommand(name) && name != sdk.DuplicateProperty {
			to[name] = value
		}
	}
}
