package admin

import (
	"reflect"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

func (c *call) displayTopicStatus() error {
	pattern := c.target.Name
	if !hasWildcardLevel(pattern) {
		if err := c.broker.AuthorizeTopic(c.who, auth.RightDisplay, pattern); err != nil {
			return err
		}
	}
	parsed, err := core.ParsePattern(pattern, sdk.TopicWildcards)
	if err != nil {
		return err
	}
	var unread error
	err = c.show(func(yield func(schema.Object) bool) {
		unread = c.broker.TopicStatuses(c.ctx, parsed, func(s status.Topic) bool {
			if c.broker.AuthorizeTopic(c.who, auth.RightDisplay, s.Topic) != nil {
				return true
			}
			for _, v := range c.topicRows(s) {
				if !yield(schema.Object{Kind: c.view, Name: s.Topic, Values: v}) {
					return false
				}
			}
			return true
		})
	})
	if unread != nil {
		return unread
	}
	if err != nil {
		c.warnOfObjectName(pattern)
		if strings.HasSuffix(pattern, "*") {
			c.warn("* is a plain character here; the wildcards are + and #, as in TPSTATUS('#')")
		}
	}
	return err
}

func (c *call) topicRows(s status.Topic) (rows []schema.Values) {
	switch c.view {
	case schema.TopicSubscribers:
		for _, subscription := range c.broker.Subscribers(s.Topic) {
			if v, visible := c.subscriptionValues(subscription); visible {
				rows = append(rows, v)
			}
		}
	case schema.TopicPublishers:
		for _, publisher := range c.broker.Publishers(s.Topic) {
			v := schema.Values{"ACTCONN": publisher.Connection, "NUMPUBS": decimal(publisher.Published)}
			v.SetTime("LPUBDATE", "LPUBTIME", publisher.LastPublished)
			rows = append(rows, v)
		}
	default:
		v := schema.Values{"ADMIN": s.Object, "RETAINED": yesOrNo(s.Retained), "PUBCOUNT": decimal(s.Publishers), "SUBCOUNT": decimal(s.Subscribers)}
		v["HISTMSGS"], v["HISTUSED"] = decimal(s.HistoryCount), decimal((s.HistoryBytes+1<<20-1)>>20)
		if s.Shared != nil {
			v["CLUSTER"], v["CLROUTE"] = s.Shared.Cluster, either(s.Shared.Hosts == nil, "DIRECT", "TOPICHOST")
		}
		for _, a := range schema.Inherited {
			v[a.Name] = a.FromField(reflect.ValueOf(&s.Attributes).Elem().FieldByName(a.Field).FieldByName("Value"))
		}
		rows = append(rows, v)
	}
	return rows
}

// clearRetained follows MQ, where the string may have wildcards, and having nothing to clear is no failure.
func (c *call) clearRetained() error {
	pattern := c.target.Name
	c.warnOfFolding(c.typed[""])
	stem, _ := schema.StemOf(pattern, "TOPIC")
	err := c.broker.AuthorizeTopic(c.who, auth.RightClear, strings.Join(stem, "/"))
	var cleared int
	switch {
	case err != nil:
	case c.rehearsal != nil:
		_, err = schema.Display(c.ctx, c.rehearsal.original, schema.TopicStatuses, "DISPLAY TPSTATUS("+mqsc.Quote(pattern)+") WHERE(RETAINED EQ YES) RETAINED", func(o schema.Object) {
			if !c.rehearsal.emptied[o.Identity()] {
				c.rehearsal.emptied[o.Identity()] = true
				cleared++
			}
		})
	default:
		if cleared, err = c.broker.ClearRetained(c.ctx, pattern); err == nil {
			cleared, err = c.clearElsewhere(pattern, cleared)
		}
	}
	if err != nil {
		return err
	}
	if cleared == 0 {
		c.warn("%s matches no retained publication", mqsc.Quote(pattern))
	}
	return c.done(8652, "topic string cleared", "clear "+prose.Count(cleared, "retained publication")+" at "+mqsc.Quote(pattern))
}
