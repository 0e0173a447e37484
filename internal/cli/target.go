package cli

import (
	"errors"
	"strings"

	"github.com/graftmq/graftmq/sdk/client"
)

// A targetFlag is a broker's name, labels as NAME=VALUE, or both, with commas between them. Repeating it adds to it.
type targetFlag struct{ client.Target }

func (f *targetFlag) given() bool { return f.Broker != "" || len(f.Labels) > 0 }

func (f *targetFlag) Type() string { return "target" }

func (f *targetFlag) String() string {
	if !f.given() {
		return ""
	}
	return f.Target.String()
}

func (f *targetFlag) Set(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		name, value, isLabel := strings.Cut(part, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch {
		case name == "" || isLabel && value == "":
			return errors.New("give a broker's name, such as QM1, or a label, such as zone=east")
		case !isLabel && f.Broker != "", isLabel && f.Labels[name] != "":
			return errors.New("a broker has one name, and one value for each label; give a group of brokers a label that they share")
		case !isLabel:
			f.Broker = name
		case f.Labels == nil:
			f.Labels = map[string]string{name: value}
		default:
			f.Labels[name] = value
		}
	}
	return nil
}
