package queued

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/sdk"
)

// The values of psc.Command.
const (
	publish           = "Publish"
	deletePublication = "DeletePub"
	register          = "RegSub"
	deregister        = "DeregSub"
	requestUpdate     = "ReqUpdate"
)

// A syntax is what a command may have. Anything else is refused.
type syntax struct {
	properties []string
	// optionsIn is the property that holds the options, and badOption the reason for a wrong one.
	optionsIn string
	badOption sdk.Reason
	options   []string
}

var syntaxes = map[string]syntax{
	publish: {
		strings.Fields("Topic SubPoint PubOpt QName QMgrName"),
		"PubOpt", reasonPubOpt, strings.Fields("RetainPub Local OtherSubsOnly CorrelAsId None"),
	},
	deletePublication: {
		strings.Fields("Topic SubPoint DelOpt"),
		"DelOpt", reasonDelOpt, strings.Fields("Local None"),
	},
	register: {
		strings.Fields("Topic SubPoint Filter RegOpt QName QMgrName SubName SubUserData"),
		"RegOpt", reasonRegOpt, strings.Fields("CorrelAsId FullResp InformIfRet Local NewPubsOnly NoAlter PersAsPub PubOnReqOnly VariableUserId None"),
	},
	deregister: {
		strings.Fields("Topic SubPoint Filter RegOpt QName QMgrName SubName"),
		"RegOpt", reasonRegOpt, strings.Fields("CorrelAsId DeregAll FullResp VariableUserId None"),
	},
	requestUpdate: {
		strings.Fields("Topic SubPoint Filter RegOpt QName QMgrName SubName"),
		"RegOpt", reasonRegOpt, strings.Fields("CorrelAsId VariableUserId None"),
	},
}

// maxTopics bounds the work, and the size of the transaction, that one command can ask for.
const maxTopics = 100

// A command is a message's psc properties, once they are checked.
type command struct {
	verb string
	// topics are whole topic strings, each starting with root.
	topics                    []string
	root                      string
	filter, subName, userData string
	options                   []string
	// subscriber has no queue if the command names none, and needs none.
	subscriber subscriber
}

func (c *command) has(option string) bool { return slices.Contains(c.options, option) }

// inFolder returns a property's name within the psc folder, if it is in that. JMS allows no dot in a name.
func inFolder(property string) (name string, is bool) {
	if strings.HasPrefix(property, "psc.") || strings.HasPrefix(property, "psc_") {
		return property[len("psc."):], true
	}
	return "", false
}

func readFolder(m *sdk.Message) (map[string]string, error) {
	folder := map[string]string{}
	for property, value := range m.Properties {
		name, is := inFolder(property)
		if !is {
			continue
		}
		if _, repeated := folder[name]; repeated {
			return nil, sdk.Errorf(reasonDuplicateProperty, "the command has both psc.%.60s and psc_%.60[1]s", name)
		}
		if folder[name], is = value.(string); !is {
			return nil, sdk.Errorf(reasonProperty, "property %.60q must be a string", property)
		}
	}
	return folder, nil
}

func notACommand() error {
	return sdk.Errorf(reasonMissingProperty, "the message has no property psc.Command or psc_Command")
}

// parse reads a message on a stream.
func parse(b *broker.Broker, on stream, m *sdk.Message) (*command, error) {
	folder, err := readFolder(m)
	if err != nil {
		return nil, err
	}
	verb, given := folder["Command"]
	allowed, known := syntaxes[verb]
	switch {
	case !given:
		return nil, notACommand()
	case !known:
		return nil, sdk.Errorf(reasonCommand, "%.60q is not a command; use %s", verb, prose.Alternatives(slices.Sorted(maps.Keys(syntaxes))))
	}
	delete(folder, "Command")
	c := &command{
		verb: verb, topics: takeTopics(folder), filter: strings.TrimSpace(folder["Filter"]), subName: folder["SubName"], userData: folder["SubUserData"],
		options: strings.Fields(strings.ReplaceAll(folder[allowed.optionsIn], ",", " ")),
	}
	if err := allowed.check(c, folder); err != nil {
		return nil, err
	}
	if c.root, err = on.rootFor(b, folder["SubPoint"]); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkCombination(), c.joinTopics()); err != nil {
		return nil, err
	}
	// A subscription that exists is known by its SubName alone.
	if verb == register || c.has("OtherSubsOnly") || c.subName == "" && (verb == deregister || verb == requestUpdate) {
		c.subscriber, err = subscriberOf(b, m, folder["QName"], folder["QMgrName"], c.has("CorrelAsId"))
	}
	return c, err
}

// takeTopics removes Topic, Topic2, Topic3 and so on. They stand for MQ's repeated Topic, since a property has one value.
func takeTopics(folder map[string]string) (topics []string) {
	for name := "Topic"; ; name = "Topic" + strconv.Itoa(len(topics)+1) {
		topic, given := folder[name]
		if !given {
			return topics
		}
		delete(folder, name)
		topics = append(topics, topic)
	}
}

func (s syntax) check(c *command, folder map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(folder)) {
		if !slices.Contains(s.properties, name) {
			return sdk.Errorf(reasonProperty, "%s does not support the property %.60q; it takes %s", c.verb, name, prose.Alternatives(s.properties))
		}
	}
	for _, option := range c.options {
		if !slices.Contains(s.options, option) {
			return sdk.Errorf(s.badOption, "%s does not support the %s %.60q; it takes %s", c.verb, s.optionsIn, option, prose.Alternatives(s.options))
		}
	}
	return nil
}

func (c *command) checkCombination() error {
	switch several := len(c.topics) > 1; {
	case len(c.topics) == 0 && (c.verb == register || c.subName == "" && !c.has("DeregAll")):
		return sdk.Errorf(reasonMissingProperty, "%s needs a Topic", c.verb)
	case len(c.topics) > maxTopics:
		return sdk.Errorf(reasonTopic, "the command has %d topics, and the limit is %d", len(c.topics), maxTopics)
	case several && (c.verb == requestUpdate || c.subName != ""):
		return sdk.Errorf(reasonDuplicateProperty, "ReqUpdate, and any command with a SubName, takes one Topic")
	case c.has("FullResp") && (several || c.has("DeregAll")):
		return sdk.Errorf(reasonRegOpt, "FullResp describes one subscription, so it cannot go with DeregAll or a second Topic")
	// A dump could not restore longer ones.
	case len(namedPrefix+c.subName) > schema.MaxLongText:
		return sdk.Errorf(reasonSubName, "the SubName has %d bytes, and the limit is %d", len(c.subName), schema.MaxLongText-len(namedPrefix))
	case len(c.userData) > schema.MaxLongText:
		return sdk.Errorf(reasonProperty, "the SubUserData has %d bytes, and the limit is %d", len(c.userData), schema.MaxLongText)
	case len(c.filter) > sdk.MaxSelectorBytes:
		return sdk.Errorf(reasonFilter, "the Filter has %d bytes, and the limit is %d", len(c.filter), sdk.MaxSelectorBytes)
	}
	return nil
}

func (c *command) joinTopics() error {
	for i, topic := range c.topics {
		c.topics[i] = core.JoinTopic(c.root, topic)
		pattern, err := core.ParsePattern(c.topics[i], sdk.TopicWildcards)
		switch {
		case topic == "":
			return sdk.Errorf(reasonTopic, "a Topic is empty")
		case err != nil:
			return err
		case pattern.Wild() && c.verb == publish:
			return sdk.Errorf(reasonTopic, "a publication cannot have a wildcard in its Topic, as %.200q does", topic)
		case slices.Contains(c.topics[:i], c.topics[i]):
			return sdk.Errorf(reasonDuplicateProperty, "the command has the Topic %.200q twice", topic)
		}
	}
	return nil
}
