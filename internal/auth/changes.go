package auth

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/records"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// auditKind is the kind of [format.Record] that holds a change's audit entry, from the commit of the change until its
// line is safely in the file.
const auditKind = "AUDIT"

func newChange(user, what string) auditEntry {
	return auditEntry{Time: time.Now().UTC(), Event: "change", ID: rand.Text(), User: clip(user, maxNameBytes), Detail: clip(what, maxTextBytes)}
}

func (e auditEntry) record() format.Record {
	r := format.Record{Kind: auditKind, Name: e.ID}
	r.Extra = map[string]string{"time": e.Time.Format(time.RFC3339Nano), "user": e.User, "detail": e.Detail, "unconfirmed": strconv.FormatBool(e.Unconfirmed)}
	return r
}

func changeOf(r format.Record) auditEntry {
	when, _ := time.Parse(time.RFC3339Nano, r.Extra["time"]) // A line without its time is better than none.
	return auditEntry{Time: when, Event: "change", ID: r.Name, User: r.Extra["user"], Detail: r.Extra["detail"], Unconfirmed: r.Extra["unconfirmed"] == "true"}
}

// Audited runs change, and logs it as what if it succeeds or alters the store. The entry is committed together with
// the first thing that change stores under its context. what must hold no secret.
func (a *Authority) Audited(ctx context.Context, who rights.Principal, what string, change func(context.Context) error) error {
	return a.AuditedInDetail(ctx, who, what, func(ctx context.Context) ([]string, error) {
		if err := change(ctx); err != nil {
			return nil, err
		}
		return []string{what}, nil
	})
}

// AuditedInDetail is like Audited for a change that can say only afterwards what it did, if anything. Each detail
// is a line of the log, and what stands in for them if the broker stops first.
func (a *Authority) AuditedInDetail(ctx context.Context, who rights.Principal, what string, change func(context.Context) (details []string, err error)) error {
	// Every change of a definition comes this way, by whatever command.
	defer a.followConnAuth(context.WithoutCancel(ctx))
	if a.changes == nil {
		_, err := change(ctx)
		return err
	}
	entry := newChange(who.User, what)
	attached, attachment := records.Attach(ctx, entry.record())
	details, err := change(attached)
	stored := a.broker.Detach(attachment)

	ctx = context.WithoutCancel(ctx)
	switch {
	case stored && err != nil:
		// If the commit fails, only the store can tell whether the change was made, and the next broker asks it.
		if a.broker.ChangeRecords(ctx, nil, nil) != nil {
			return err
		}
		entry.Reason = sdk.ReasonOf(err)
	case !stored && len(details) == 0:
		return err
	case !stored:
		// The change has been made whether or not the store takes its entry.
		_ = a.broker.ChangeRecords(ctx, []format.Record{entry.record()}, nil)
	}
	if len(details) == 0 {
		details = []string{what}
	}
	lines := make([]auditEntry, len(details))
	for i, detail := range details {
		lines[i] = entry
		lines[i].Detail = clip(detail, maxTextBytes)
	}
	if held, together := ctx.Value(heldLinesKey{}).(*[]auditEntry); together {
		*held = append(*held, lines...)
	} else {
		a.changes.add(lines...)
	}
	return err
}

type heldLinesKey struct{}

// Together is [broker.Broker.Together] for audited changes, one after another. It logs them once they are committed.
func (a *Authority) Together(ctx context.Context, changes func(context.Context)) error {
	var held []auditEntry
	err := a.broker.Together(context.WithValue(ctx, heldLinesKey{}, &held), changes)
	if err == nil && len(held) > 0 {
		a.changes.add(held...)
	}
	return err
}

// AuditedAhead is like Audited for a change that is made outside the store. Its entry is committed first, and is
// logged as unconfirmed if the broker stops before it knows the outcome.
func (a *Authority) AuditedAhead(ctx context.Context, who rights.Principal, what string, change func(context.Context) error) error {
	if a.changes == nil {
		return change(ctx)
	}
	entry := newChange(who.User, what)
	intent := entry
	intent.Unconfirmed = true
	records := []format.Record{intent.record()}
	if err := a.broker.ChangeRecords(context.WithoutCancel(ctx), records, nil); err != nil {
		return err
	}
	if err := change(ctx); err != nil {
		_ = a.broker.ChangeRecords(context.WithoutCancel(ctx), nil, records) // Otherwise the next broker logs it as unconfirmed.
		return err
	}
	a.changes.add(entry)
	return nil
}

// Changed logs something that who does and that alters nothing in the store. It returns once the entry is committed.
func (a *Authority) Changed(who rights.Principal, what string) {
	_ = a.Audited(context.Background(), who, what, func(context.Context) error { return nil }) // Only the change can fail.
}

// A brokerAuthority is an Authority as the broker calls it, under its own lock.
type brokerAuthority struct{ *Authority }

// Changed logs a change that the broker is making for an application.
func (a brokerAuthority) Changed(user, what string) {
	if a.changes != nil {
		entry := newChange(user, what)
		a.broker.AttachLocked(entry.record(), func() { a.changes.add(entry) })
	}
}

// FlushAudit returns once the changes so far are safely in the audit log, or cannot be put there before ctx ends. It
// is for a broker that is about to close. What it leaves in the store is logged at the next start.
func (a *Authority) FlushAudit(ctx context.Context) {
	if a.changes != nil {
		a.changes.finish(ctx)
	}
}
