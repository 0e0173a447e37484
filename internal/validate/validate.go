// Package validate refuses the names, numbers and messages that a broker could not store or deliver as they are.
package validate

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
)

// The longest object name, and the longest label: a subscription's name, or a client's or publisher's id.
const (
	MaxNameLength = 48
	MaxLabelBytes = 1 << 17
)

var nameCharacters = regexp.MustCompile(`^[A-Za-z0-9._/%]+$`)

// Name checks the name of an object of some kind, such as "queue".
func Name(kind, name string) error {
	if len(name) > MaxNameLength || !nameCharacters.MatchString(name) {
		return sdk.Errorf(sdk.ReasonNameError,
			"%.60q is not a valid %s name; use 1 to %d letters, digits and the characters . _ / %%", name, kind, MaxNameLength)
	}
	return nil
}

// Quote spells a name for the MQSC command that an error suggests.
func Quote(name string) string {
	if nameCharacters.MatchString(name) && name == strings.ToUpper(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", "''") + "'"
}

// Label checks free text that identifies something.
func Label(reason sdk.Reason, what, label string) error {
	if len(label) > MaxLabelBytes || !utf8.ValidString(label) {
		return sdk.Errorf(reason, "%s %.60q must be UTF-8 of at most %d bytes", what, label, MaxLabelBytes)
	}
	return nil
}

// Range checks that value is from low to high.
func Range(reason sdk.Reason, what string, value, low, high int) error {
	if value < low || value > high {
		return sdk.Errorf(reason, "%s is %d; it must be from %d to %d", what, value, low, high)
	}
	return nil
}

// Detail gives a refusal's words without its reason code, for quoting in another.
func Detail(err error) string {
	if refusal, ok := errors.AsType[*sdk.Error](err); ok {
		return refusal.Detail
	}
	return err.Error()
}

// SplitAddress reads QUEUE or QUEUE@BROKER. No name holds an @.
func SplitAddress(address string) (name, broker string) {
	name, broker, _ = strings.Cut(address, "@")
	return name, broker
}

// Outcomes refuses an outcome that does not exist.
func Outcomes(settlements []sdk.Settlement) error {
	for _, settlement := range settlements {
		if settlement.Outcome < sdk.Ack || settlement.Outcome > sdk.Abandon {
			return sdk.Errorf(sdk.ReasonOptionsError, "there is no outcome %d", settlement.Outcome)
		}
	}
	return nil
}
