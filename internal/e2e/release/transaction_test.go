package release_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestAReleasedPointRefusesATransactionOnceUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	const channel = "DEFINE CHANNEL(RING.%s) CHLTYPE(%s) CLUSTER(RING) CONNAME('%s')\n"
	point := released.startBroker(t, "POINT", brokertest.Options{MQSC: "ALTER QMGR REPOS(RING)\nDEFINE QLOCAL(ORDERS) CLUSTER(RING) DEFPSIST(YES)"})
	front := current.startBroker(t, "FRONT", brokertest.Options{MQSC: "DEFINE QLOCAL(INVOICES)"})
	point.MQSC(fmt.Sprintf(channel, "POINT", "CLUSRCVR", point.connName()))
	front.MQSC(fmt.Sprintf(channel+channel, "FRONT", "CLUSRCVR", front.connName(), "POINT", "CLUSSDR", point.connName()))
	front.await("DISPLAY QCLUSTER(*)", "QUEUE", "ORDERS")
	point.run("", "put", "ORDERS", "apples")

	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	c := front.Client()
	invoice := func() (*client.Consumer, error) {
		var orders *client.Consumer
		brokertest.Eventually(t, "the point is in reach", func() bool {
			var err error
			orders, err = c.Consume(ctx, sdk.Source{Queue: "ORDERS"}, client.ConsumerOptions{})
			return err == nil
		})
		order, err := orders.Next(ctx)
		check(t, err)
		tx := c.Begin()
		tx.Ack(order)
		check(t, tx.Put("INVOICES", sdk.Message{Body: order.Body}))
		_, err = tx.Commit(ctx)
		return orders, err
	}
	orders, err := invoice()
	if !errors.Is(err, sdk.ReasonNoTransaction) || !strings.Contains(err.Error(), "upgrade POINT") {
		t.Fatalf("the commit gave %v", err)
	}
	if again, err := orders.Next(ctx); !errors.Is(err, sdk.ReasonNoTransaction) {
		t.Fatalf("the consumer went on with %+v: %v", again, err)
	}

	point.install(current)
	point.Restart()
	_, err = invoice()
	check(t, err)
	point.await("DISPLAY QLOCAL(ORDERS) CURDEPTH", "CURDEPTH", "0")
	if invoices := front.run("", "get", "INVOICES"); invoices != "apples\n" {
		t.Errorf("INVOICES has %q", invoices)
	}
}
