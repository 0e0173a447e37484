package telemetry

import (
	"context"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func (s span) hasEvent(name string) bool {
	for _, event := range s.Events().All() {
		if event.Name() == name {
			return true
		}
	}
	return false
}

func TestTracesShowGroupsWaitsDuplicatesAndCopies(t *testing.T) {
	t.Parallel()
	c := startCollector(t, "grpc")
	b := brokertest.Start(t, brokertest.Options{Binary: true, Environment: c.environment, MQSC: `
		DEFINE QLOCAL(AUDIT)
		DEFINE QLOCAL(REPORTS)
		DEFINE QLOCAL(Q) STREAMQ(AUDIT) BODELAY(20)
		DEFINE TOPIC(T) TOPICSTR('t') HISTORY(60)`})
	run(t, b, "", "pub", "t", "kept", "--prop", "traceparent="+sampled)
	run(t, b, "", "put", "Q", "first", "again", "--reply-to", "REPORTS", "--prop", "traceparent="+sampled,
		"--prop", "_AMQ_DUPL_ID=1", "--prop", "JMSXGroupID=g", "--prop", "JMS_IBM_Report_COA=256")
	run(t, b, "", "get", "REPORTS", "--count", "1", "--wait", "60s")
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	consumer, err := b.Client().Consume(ctx, sdk.Source{Queue: "Q"}, client.ConsumerOptions{})
	check(t, err)
	for range 2 {
		d, err := consumer.Next(ctx)
		check(t, err)
		d.Return()
	}

	if wait := c.await(t, "back off"); wait.EndTimestamp().AsTime().Sub(wait.StartTimestamp().AsTime()).Milliseconds() != 20 {
		t.Errorf("the wait is from %v to %v", wait.StartTimestamp(), wait.EndTimestamp())
	}
	if group := c.await(t, "deliver Q").attribute("graftmq.message.group"); group != "g" {
		t.Errorf("the delivery's group is %v", group)
	}
	if report := c.await(t, "deliver REPORTS"); report.TraceID().String() != clientTrace {
		t.Errorf("the report is in trace %s", report.TraceID())
	}
	for event, name := range map[string]string{"history": "publish t", "streamed": "put Q", "duplicate": "put Q"} {
		brokertest.Eventually(t, name+" has the event "+event, func() bool {
			return slices.ContainsFunc(c.named(name), func(s span) bool { return s.hasEvent(event) })
		})
	}
}
