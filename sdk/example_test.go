package sdk_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// suffixes is a whole filter language: the selector ".pdf" takes the messages whose property file ends so.
type suffixes struct{}

func (suffixes) Compile(text string) (sdk.Filter, error) {
	if !strings.HasPrefix(text, ".") {
		return nil, &sdk.SyntaxError{Column: 1, Problem: "want a dot"}
	}
	return suffix(text), nil
}

type suffix string

func (s suffix) Match(m *sdk.Message) (bool, error) {
	file, _ := m.Properties["file"].(string)
	return strings.HasSuffix(file, string(s)), nil
}

func (suffix) NeedsBody() bool { return false }

// A plugin's main function would hand the selector to ServeSelector in package sdk/plugin.
func ExampleSelector() {
	var selector sdk.Selector = suffixes{}
	filter, _ := selector.Compile(".pdf")
	fmt.Println(filter.Match(&sdk.Message{Properties: map[string]any{"file": "invoice.pdf"}}))
	fmt.Println(filter.Match(&sdk.Message{}))

	_, err := selector.Compile("pdf")
	fmt.Println(err)
	// Output:
	// true <nil>
	// false <nil>
	// column 1: want a dot
}

func ExampleSettings_Parse() {
	var timeout time.Duration
	declare := func(flags *flag.FlagSet) {
		flags.DurationVar(&timeout, "timeout", time.Second, "how long to wait for the database")
	}
	err := sdk.Settings{"timeout": "5s"}.Parse(declare)
	fmt.Println(timeout, err)
	fmt.Println(sdk.Settings{"timeuot": "5s"}.Parse(declare))
	// Output:
	// 5s <nil>
	// unknown setting "timeuot": this plugin has timeout
}

func ExampleReasonOf() {
	err := fmt.Errorf("order 17: %w", sdk.Errorf(sdk.ReasonQueueFull, "QLOCAL(%s) is at its MAXDEPTH", "ORDERS"))
	fmt.Println(err)
	fmt.Println(errors.Is(err, sdk.ReasonQueueFull), int(sdk.ReasonOf(err)), sdk.ReasonOf(err).Retryable())
	// Output:
	// order 17: MQRC_Q_FULL (2053): QLOCAL(ORDERS) is at its MAXDEPTH
	// true 2053 false
}

func ExampleAddress_QueueAddress() {
	for _, replyTo := range []sdk.Address{{Queue: "REPLIES"}, {Queue: "REPLIES", Broker: "QM1"}, {Queue: "REPLIES@QM2", Broker: "QM1"}} {
		fmt.Println(replyTo.QueueAddress())
	}
	// Output:
	// REPLIES
	// REPLIES@QM1
	// REPLIES@QM2
}
