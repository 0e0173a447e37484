// Package temporary makes and reads the names of temporary queues and topics. Such a destination is private to the session
// that made it, and its name is the only right that a sender needs, so a name cannot be guessed.
package temporary

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// QueuePattern is the name that a temporary queue is asked for by, unless the client gives another.
	QueuePattern = queuePrefix + "*"
	queuePrefix  = "AMQ."
	// Branch has the temporary topics. Each is TEMP/SECRET/BROKER, so that any broker can tell where to send a reply.
	Branch = "TEMP"
	// A queue's secret has 80 random bits, and then a digest of those and of its user.
	randomLength, secretLength = 16, 26
)

// NewQueueName makes up a name with a prefix, for a user.
func NewQueueName(prefix, user string) string {
	// As in MQ, a prefix leaves room for 15 characters at least.
	room := max(validate.MaxNameLength-len(prefix), 15)
	return prefix + secretOf(user, rand.Text()[:randomLength])[:min(room, secretLength)]
}

func secretOf(user, random string) string {
	digest := sha256.Sum256([]byte(random + user))
	return (random + base32.StdEncoding.EncodeToString(digest[:]))[:secretLength]
}

// NamedFor reports whether a broker made up a queue's name for that user, who may therefore have it again after a reconnection.
func NamedFor(user, name string) bool {
	secret, generated := strings.CutPrefix(name, queuePrefix)
	return generated && len(secret) == secretLength && secret == secretOf(user, secret[:randomLength])
}

// NewTopic makes up a topic string for a session of that broker.
func NewTopic(broker string) string { return Branch + "/" + rand.Text()[:secretLength] + "/" + broker }

// IsTopic reports whether a topic string has the form of a temporary one.
func IsTopic(topic string) bool {
	return strings.HasPrefix(topic, Branch+"/") && sdk.IsTemporary(topic)
}

// HomeOf returns the broker whose session has a temporary topic.
func HomeOf(topic string) string { return topic[len(Branch+"//")+secretLength:] }

// NotOwner refuses a connection what another has made.
func NotOwner(name string) error {
	return sdk.Errorf(sdk.ReasonNotAuthorized, "%s is temporary and belongs to another connection, which alone can read or delete it", name)
}

// TopicGone refuses the use of a temporary topic that no longer exists.
func TopicGone(topic string) error {
	return sdk.Errorf(sdk.ReasonUnknownObject, "temporary topic %q has been deleted, or has ended with its connection", topic)
}
