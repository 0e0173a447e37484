package delivery_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// startGroup launches three instances on the replicated store, and returns their clients' addresses.
func startGroup(t *testing.T) (instances []*brokertest.Broker, addresses []string) {
	peers := []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	for _, peer := range peers {
		address := freeAddress(t)
		b := brokertest.New(t, brokertest.Options{Binary: true, Settings: []string{
			"storage.plugin=raft", "storage.raft.listen=" + peer, "storage.raft.peers=" + strings.Join(peers, ","), server.ListenKey("grpc") + "=" + address,
		}})
		b.Launch()
		instances, addresses = append(instances, b), append(addresses, address)
	}
	return instances, addresses
}

func awaitActive(t *testing.T, among []*brokertest.Broker) (active *testBroker, standbys []*brokertest.Broker) {
	i := -1
	brokertest.Eventually(t, "an instance serves", func() bool {
		i = slices.IndexFunc(among, func(b *brokertest.Broker) bool { return b.TakeOvers() > 0 })
		return i >= 0
	})
	return wrap(t, "QM1", among[i]), slices.Delete(slices.Clone(among), i, i+1)
}

func TestIDsHistoryAndReportsSurviveAFailOver(t *testing.T) {
	t.Parallel()
	const count = 1000
	instances, addresses := startGroup(t)
	b, standbys := awaitActive(t, instances)
	b.MQSC(keepOrders + "\nDEFINE QLOCAL(Q)\nDEFINE QLOCAL(REPORTS)")
	c, err := client.Connect(b.ctx, client.Options{Addresses: addresses})
	must(t, err)
	defer c.Close(b.ctx)
	past := sdk.Subscription{Topic: "orders/#", Since: time.Now().Add(-time.Minute)}
	early := b.subscribe(c, past)
	order := func(id string) sdk.Send {
		return sdk.Send{Message: sdk.Message{Topic: "orders/eu", Body: []byte(id), Properties: map[string]any{sdk.DuplicateProperty: id}}}
	}
	for _, id := range numbers(count) {
		must(t, c.SendAsync(b.ctx, order(id), nil))
		must(t, c.SendAsync(b.ctx, sdk.Send{Queue: "Q", Message: askingForReports(id)}, nil))
	}
	// The last reports of arrival have been noted, and not yet sent. Those of delivery have only been asked for.
	must(t, c.Flush(b.ctx))
	b.Kill()
	b, _ = awaitActive(t, standbys)

	for _, id := range []string{"0", strconv.Itoa(count - 1), strconv.Itoa(count)} {
		result, err := c.Send(b.ctx, order(id))
		must(t, err)
		equal(t, id+" is a duplicate", result.Duplicate, id != strconv.Itoa(count))
	}
	for _, subscriber := range []*client.Consumer{early, b.subscribe(c, past)} {
		b.expect(subscriber, numbers(count+1)...)
		b.expectNoMore(subscriber)
	}
	b.expect(b.consume(c, "Q"), numbers(count)...)
	b.expectEachOnce(b.consume(c, "REPORTS"), 2*count, subjectOf)
}
