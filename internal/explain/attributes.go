package explain

import (
	"strconv"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/rights"
)

// Attributes lists those that bear on a publication, spelled as DISPLAY TPSTATUS spells them.
func (v Viewer) Attributes(a *core.ResolvedAttributes) []Attribute {
	either := func(name string, s core.Inherited[core.Switch], yes, no string) Attribute {
		if s.Value == core.Yes {
			return Attribute{Name: name, Value: yes, From: s.From}
		}
		return Attribute{Name: name, Value: no, From: s.From}
	}
	maxExpiry := "NOLIMIT"
	if limit := *a.MaxExpiry.Value; limit > 0 {
		maxExpiry = strconv.Itoa(int(limit / (time.Second / 10)))
	}
	all := []Attribute{
		either("PUB", a.Publish, "ENABLED", "DISABLED"),
		either("SUB", a.Subscribe, "ENABLED", "DISABLED"),
		either("DURSUB", a.Durable, "YES", "NO"),
		either("DEFPSIST", a.Persistent, "YES", "NO"),
		{Name: "DEFPRTY", Value: strconv.Itoa(*a.Priority.Value), From: a.Priority.From},
		either("DEFPRESP", a.Async, "ASYNC", "SYNC"),
		{Name: "PMSGDLV", Value: a.PersistentDelivery.Value.String(), From: a.PersistentDelivery.From},
		{Name: "NPMSGDLV", Value: a.NonPersistentDelivery.Value.String(), From: a.NonPersistentDelivery.From},
		either("USEDLQ", a.UseDeadLetterQueue, "YES", "NO"),
		either("PUBSCOPE", a.LocalPublications, "QMGR", "ALL"),
		either("SUBSCOPE", a.LocalSubscriptions, "QMGR", "ALL"),
		{Name: "CAPEXPRY", Value: maxExpiry, From: a.MaxExpiry.From},
	}
	if a.CheckMessageIDs.Value == core.Yes {
		all = append(all, Attribute{Name: "DUPCHECK", Value: "MSGID", From: a.CheckMessageIDs.From})
	}
	if window := *a.History.Value; window > 0 {
		all = append(all, Attribute{Name: "HISTORY", Value: strconv.Itoa(int(window.Seconds())), From: a.History.From})
	}
	for i, attribute := range all {
		if attribute.From != "" && !v.may(auth.RightDisplay, rights.ObjectTopic, attribute.From) {
			all[i].From, all[i].Hidden = "", true
		}
	}
	return all
}
