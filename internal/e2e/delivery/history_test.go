package delivery_test

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

const keepOrders = "DEFINE TOPIC(ORDERS) TOPICSTR('orders') HISTORY(3600) DEFPSIST(YES)"

func TestSubscribersFromThePastMissNothingThroughACrash(t *testing.T) {
	t.Parallel()
	const count, joinEvery = 2000, 200
	b := start(t, "QM1", keepOrders+"\nALTER QMODEL(SYSTEM.NDURABLE.MODEL.QUEUE) MAXDEPTH(100000)")
	publisher, all := b.Client(), numbers(count)
	past := sdk.Subscription{Topic: "orders/#", Since: time.Now().Add(-time.Minute)}
	var printed strings.Builder
	printer := b.command("sub", "orders/#", "--since", "10m", "--count", strconv.Itoa(count))
	printer.Stdout = &printed
	progress, err := printer.StderrPipe()
	must(t, err)

	// These read nothing until the end, and the command reads all that it can.
	var slow []*client.Consumer
	for i, body := range all {
		must(t, publisher.SendAsync(b.ctx, sdk.Send{Message: sdk.Message{Topic: "orders/eu", Body: []byte(body)}}, nil))
		if i%joinEvery == 0 {
			slow = append(slow, b.subscribe(b.Client(), past))
		}
		switch i {
		case count / 4:
			must(t, printer.Start())
			line, err := bufio.NewReader(progress).ReadString('\n')
			equal(t, "its first line", []any{line, err}, []any{"subscribed\n", nil})
		case count / 2:
			b.crash()
		}
	}
	must(t, printer.Wait())
	if !slices.Equal(strings.Fields(printed.String()), all) {
		t.Errorf("sub printed %.200q...", &printed)
	}
	for _, consumer := range slow {
		b.expect(consumer, all...)
		b.expectNoMore(consumer)
	}
	equal(t, "HISTMSGS", b.show("TPSTATUS('orders')", "HISTMSGS"), strconv.Itoa(count))
	contains(t, b.run(0, "explain", "orders/eu"), "kept in the topic's history")
	contains(t, b.run(1, "sub", "prices", "--since", "1h"), "(2046)", "has no history")
	contains(t, b.run(2, "sub", "orders/#", "--since", "yesterday"), "--since")
}

func TestARewoundSubscriptionGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "QM1", keepOrders+"\nDEFINE SUB(BILLING) TOPICSTR('orders/#')")
	all := numbers(3000)
	b.run(0, append([]string{"pub", "orders/eu"}, all...)...)
	read := func(count int) []string {
		return strings.Fields(strings.TrimSuffix(b.run(0, "sub", "--durable", "BILLING", "--count", strconv.Itoa(count)), "subscribed\n"))
	}
	read(len(all) - 10)
	b.MQSC("RESET SUB(BILLING) SINCE('1h')")
	got := read(100)
	if b.show("SBSTATUS(BILLING)", "SINCE") == "" {
		t.Error("the status does not show the replay")
	}
	b.crash()
	b.run(0, "pub", "orders/us", "live")
	if got = append(got, read(len(all)-99)...); !slices.Equal(got, append(all, "live")) {
		t.Errorf("got %.500s", fmt.Sprint(got))
	}
	equal(t, "what is left", b.run(0, "sub", "--durable", "BILLING", "--wait", "0"), "subscribed\n")
}
