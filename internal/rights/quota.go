package rights

// A Quota bounds each user's subscriptions. Its methods run under the broker's lock, so they neither wait nor call the broker.
type Quota interface {
	// MaySubscribe returns the refusal for a user that has all the subscriptions that it may.
	MaySubscribe(user string) error
	// Subscribed is told of each subscription that a user gains or loses, also as the broker recovers them.
	Subscribed(user string, change int)
}

// WithQuota returns an authority that has a quota too.
func WithQuota(authority Authority, quota Quota) Authority {
	return struct {
		Authority
		Quota
	}{authority, quota}
}

// QuotaOf returns an authority's quota, or else one that allows everything.
func QuotaOf(authority Authority) Quota {
	if quota, has := authority.(Quota); has {
		return quota
	}
	return unlimited{}
}

type unlimited struct{}

func (unlimited) MaySubscribe(string) error { return nil }
func (unlimited) Subscribed(string, int)    {}
