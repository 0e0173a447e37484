package format

import (
	"crypto/sha256"

	"github.com/graftmq/graftmq/sdk"
)

// A KeyLayout says which part of a kind's keys an encrypted store hides. That part is replaced by a keyed hash, so it
// must cover all that comes from a user, plain hashes of text included, which could be guessed.
//
// Hidden parts lose their order. A scan of such a kind may have bounds that end before the hidden part, bounds that have
// the same hidden part, or a start that is the last key that it saw with a zero byte added. Any other scan needs Sorted.
type KeyLayout struct {
	// The Hidden bytes from offset From are hidden, or as many as the key has.
	From, Hidden int
	// Sorted keeps the keys in order all the same, through an index that a commit must read and write.
	Sorted bool
}

// RestOfKey is the [KeyLayout.Hidden] that reaches to the end of any key, but for zero bytes that end it.
const RestOfKey = sdk.MaxKeyBytes

var (
	onlyNumbers = KeyLayout{}
	oneDigest   = KeyLayout{From: 1, Hidden: sha256.Size}
	allHidden   = KeyLayout{From: 1, Hidden: RestOfKey}
	sorted      = KeyLayout{From: 1, Hidden: RestOfKey, Sorted: true}
)

// keyLayouts is part of the format: a kind's layout never changes once it has been released.
var keyLayouts = map[Kind]KeyLayout{
	KindIdentity: onlyNumbers, KindBroker: onlyNumbers, KindRouting: onlyNumbers, KindLastNumber: onlyNumbers, KindRetainedCounts: onlyNumbers,
	KindSummary: onlyNumbers, KindWill: onlyNumbers, KindSubscription: onlyNumbers, KindRecentIDs: onlyNumbers,
	KindCopies: onlyNumbers, KindExpiry: onlyNumbers, KindMessage: onlyNumbers, KindEntry: onlyNumbers,

	KindClient: oneDigest, KindRecord: oneDigest, KindPublisher: oneDigest, KindReceiver: oneDigest, KindSender: oneDigest, KindInDoubt: oneDigest,
	KindQueue: allHidden, KindMissed: allHidden, KindTopic: allHidden,
	KindRetainedLarge: allHidden, Format1Retained: allHidden, Format1Relayed: allHidden,

	KindClientState:    {From: 1, Hidden: 2 * sha256.Size},
	KindIndex:          {From: NumberKeyBytes, Hidden: 8},
	KindRetainedExpiry: {From: NumberKeyBytes, Hidden: RestOfKey},
	KindRetained:       sorted,
	// A bucket's number is part of a plain hash, so an empty one would rule out a guess at an id.
	KindIDBucket: sorted,
}

// Layout returns the layout of the kind's keys. One that has not declared any gets the slowest, which hides all and
// allows every scan.
func (k Kind) Layout() KeyLayout {
	if layout, declared := keyLayouts[k]; declared {
		return layout
	}
	return sorted
}
