package console

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/internal/telemetry"
	"github.com/graftmq/graftmq/sdk"
)

// mayTrace admits administrators, since a trace names other users' topics and subscriptions.
func (who Caller) mayTrace() error {
	return who.audited(who.Authority.RequireAdmin(who.Principal, "trace messages"))
}

type traceRow struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration_ns"`
	Spans    int           `json:"spans"`
	Failed   bool          `json:"failed"`
}

func (row *traceRow) add(spans []*telemetry.Span) {
	for _, span := range spans {
		row.Spans++
		row.Duration = max(row.Duration, span.Start.Sub(row.Start)+span.Duration)
		row.Failed = row.Failed || span.Error != ""
		row.add(span.Children)
	}
}

func (c *Console) listTraces(_ context.Context, who Caller, _ struct{}) ([]traceRow, error) {
	if err := who.mayTrace(); err != nil {
		return nil, err
	}
	rows := []traceRow{}
	for _, t := range c.options.Traces.Recent() {
		if len(t.Spans) > 0 {
			row := traceRow{ID: t.ID, Name: brief([]byte(t.Spans[0].Name)), Start: t.Spans[0].Start}
			row.add(t.Spans)
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (c *Console) findTrace(_ context.Context, who Caller, id string) (telemetry.Trace, error) {
	if err := who.mayTrace(); err != nil {
		return telemetry.Trace{}, err
	}
	for _, t := range c.options.Traces.Recent() {
		if t.ID == id {
			return t, nil
		}
	}
	return telemetry.Trace{}, sdk.Errorf(sdk.ReasonUnknownObject, "trace %.32q is no longer among the latest", id)
}

// watchTraces has messages traced for as long as the call lasts. It replies once, when that is in force.
func (c *Console) watchTraces(ctx context.Context, who Caller, what telemetry.Watch, reply func(struct{}) error) error {
	if err := who.mayTrace(); err != nil {
		return err
	}
	return c.options.Traces.Watch(ctx, what, func() error { return reply(struct{}{}) }, func(telemetry.Trace) error { return who.mayTrace() })
}
