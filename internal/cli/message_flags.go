package cli

import (
	"iter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graftmq/graftmq/sdk"
)

// messageFlags describe the messages that a command sends, and where their bodies come from.
type messageFlags struct {
	flags *pflag.FlagSet
	base  sdk.Send

	properties                []string
	messageID, correlationID  string
	nonPersistent, localScope bool
	level                     int
	file                      string
	jsonl                     bool
}

func (f *messageFlags) declare(command *cobra.Command) {
	f.flags = command.Flags()
	flags, m := f.flags, &f.base.Message
	flags.StringArrayVar(&f.properties, "prop", nil, "a property, as `NAME=VALUE` for a string, or NAME:int=5, :float, :bool or :bytes (in hex)")
	flags.BoolVar(&m.Persistent, "persistent", false, "have the broker sync the message to disk (default: the destination's DEFPSIST)")
	flags.BoolVar(&f.nonPersistent, "non-persistent", false, "keep the message off the disk, whatever DEFPSIST says")
	flags.IntVar(&m.Priority, "priority", 0, "`N` from 0, the lowest, to 9 (default: the destination's DEFPRTY)")
	flags.DurationVar(&f.base.Expiry, "expiry", 0, "discard the message if it is not delivered within this time, such as 5s")
	flags.DurationVar(&f.base.Delay, "delay", 0, "hold the message back for this time")
	flags.StringVar(&f.messageID, "msg-id", "", "the message's `ID` (default: the broker gives one)")
	flags.StringVar(&f.correlationID, "correl-id", "", "the correlation `ID`")
	flags.StringVar(&m.ReplyTo.Queue, "reply-to", "", "the `QUEUE` for replies")
	flags.StringVar(&m.ContentType, "content-type", "", "the body's media `TYPE`")
	flags.StringVar(&m.Type, "type", "", "the application's `NAME` for this kind of message (JMSType)")
	flags.StringVar(&f.file, "file", "", "send this `FILE` as one message; - is stdin")
	flags.BoolVar(&f.jsonl, "jsonl", false, "read each line of stdin as a message in the JSON form")
	command.MarkFlagsMutuallyExclusive("persistent", "non-persistent")
	command.MarkFlagsMutuallyExclusive("file", "jsonl")
}

// declareTopic adds the flags that only a publication has.
func (f *messageFlags) declareTopic() {
	f.flags.BoolVar(&f.base.Message.Retain, "retain", false, "keep the publication for later subscribers")
	f.flags.IntVar(&f.level, "level", sdk.MaxLevel, "the highest SUBLEVEL, `N` from 0 to 9, that may take the publication")
	f.flags.StringVar(&f.base.TopicObject, "topic-object", "", "put the string of the topic object `NAME` before TOPIC")
	f.flags.BoolVar(&f.localScope, "local-scope", false, "keep the publication to this broker, as PUBSCOPE(QMGR) does")
	f.flags.BoolVar(&f.base.WarnNoSubscribers, "warn-no-subs", false, "warn, with exit status 3, if no subscription takes it")
}

// template checks the flags, and returns what all the messages have in common.
func (f *messageFlags) template(bodies []string) (sdk.Send, error) {
	send := f.base
	if len(bodies) > 0 && (f.flags.Changed("file") || f.jsonl) {
		return send, usagef("give the messages either as arguments or by --file or --jsonl, not both")
	}
	if f.flags.Changed("expiry") && send.Expiry < time.Millisecond {
		return send, usagef("--expiry is %s, and must be at least 1ms; leave it out for a message that never expires", send.Expiry)
	}
	send.ExplicitPersistence = f.flags.Changed("persistent") || f.nonPersistent
	send.ExplicitPriority = f.flags.Changed("priority")
	if f.flags.Changed("level") {
		send.Level = &f.level
	}
	if f.localScope {
		send.Message.Annotations = map[string][]byte{sdk.LocalScope: {1}}
	}
	send.Message.ID, send.Message.CorrelationID = bytesOrNil(f.messageID), bytesOrNil(f.correlationID)
	var err error
	send.Message.Properties, err = parseProperties(f.properties)
	return send, err
}

// inputs yields the messages: the arguments, the file, or the lines of stdin.
func (f *messageFlags) inputs(a *app, template sdk.Send, bodies []string, maxBody int) iter.Seq[input] {
	switch {
	case len(bodies) > 0:
		return argumentInputs(template, bodies)
	case f.flags.Changed("file"):
		return fileInput(template, f.file, a.Stdin, maxBody)
	default:
		return lineInputs(template, a.Stdin, f.jsonl, maxBody)
	}
}

func bytesOrNil(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}
