package schema

// The words that a limit may be instead of a number.
const (
	LimitUnset = "DEFAULT"
	NoLimit    = "NOLIMIT"
)

func limit(name string, low int, about string) Attribute {
	return Number(name, 0, low, MaxInt, about+" DEFAULT leaves it to the other definitions.").or(LimitUnset + " " + NoLimit).Is(Summary | Effective)
}

var limitAttributes = []Attribute{
	description,
	limit("MAXCONNS", 0, "The most connections at once, over all protocols."),
	limit("MAXSUBS", 0, "The most subscriptions, with or without a consumer."),
	limit("MAXRATE", 1, "The most messages to publish or put in a second. A faster sender is slowed."),
	counted("CURCONNS", "The connections that the user, or all the group's members, have now.").Is(Summary),
	counted("CURSUBS", "The same for subscriptions.").Is(Summary),
}

// UserLimits and GroupLimits are named by a user and by a group. MQ has no such objects.
var (
	UserLimits = define(Kind{
		Keyword: "USERLIMIT", Noun: "user limit", GuardedBy: "QMGR",
		Created: 8094, Changed: 8098, Deleted: 8095, Displayed: 8096, Heading: "Display user limit details.",
	}, altered, limitAttributes)
	GroupLimits = define(Kind{
		Keyword: "GROUPLIMIT", Noun: "group limit", GuardedBy: "QMGR",
		Created: 8094, Changed: 8098, Deleted: 8095, Displayed: 8096, Heading: "Display group limit details.",
	}, altered, limitAttributes, []Attribute{
		Choice("SHARED", "NO YES", "Whether the limits are for all the members together, instead of each.").Is(Summary | Effective),
	})
)

var UserStatuses = define(Kind{
	Keyword: "USERSTATUS", NameKey: "USER", Displayed: 8096, Heading: "Display user status details.",
}, []Attribute{
	counted("CURCONNS", "Its connections.").Is(Summary),
	counted("MAXCONNS", "The lowest limit on them that applies.").or(NoLimit).Is(Summary),
	counted("CURSUBS", "Its subscriptions.").Is(Summary),
	counted("MAXSUBS", "The lowest limit on them that applies.").or(NoLimit).Is(Summary),
	counted("MAXRATE", "The lowest limit on its rate that applies.").or(NoLimit).Is(Summary),
	counted("MSGS", "Messages that it has sent under such a limit."),
	counted("DELAYED", "Those of them that had to wait."),
	counted("REFUSED", "Connections and subscriptions that a limit has refused it."),
})

// IsLimit reports whether the kind is one of the two that limit users.
func (k *Kind) IsLimit() bool { return k == UserLimits || k == GroupLimits }
