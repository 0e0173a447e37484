//go:build linux

package pair_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// Messages go from SHOP to the pair and straight back, so each crosses a channel that the pair receives on and one
// that it sends on.
func channelsFollowOwner(t *testing.T, db *pgtest.Database) {
	p := newPair(t, db, shortLease)
	shop := brokertest.Start(t, brokertest.Options{Settings: []string{"name=SHOP"}})
	p.start(`
		DEFINE CHANNEL(SHOP.QM1) CHLTYPE(RCVR)
		DEFINE QREMOTE(ECHO) RNAME(BACK) RQMNAME(SHOP)
		DEFINE QLOCAL(SHOP) USAGE(XMITQ)
		DEFINE CHANNEL(QM1.SHOP) CHLTYPE(SDR) XMITQ(SHOP) CONNAME('` + connName(shop.Address("grpc")) + `')
		START CHANNEL(QM1.SHOP)`)
	shop.MQSC(`
		DEFINE CHANNEL(QM1.SHOP) CHLTYPE(RCVR)
		DEFINE QLOCAL(BACK)
		DEFINE QREMOTE(OUT) RNAME(ECHO) RQMNAME(QM1)
		DEFINE QLOCAL(QM1) USAGE(XMITQ)
		DEFINE CHANNEL(SHOP.QM1) CHLTYPE(SDR) XMITQ(QM1) CONNAME('` + p.connName() + `')
		START CHANNEL(SHOP.QM1)`)
	c := shop.Client()
	back, err := c.Consume(t.Context(), sdk.Source{Queue: "BACK"}, client.ConsumerOptions{})
	must(t, err)

	sent, received := 0, 0
	// The fault comes while messages are under way.
	roundTrip := func(fault func()) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
		defer cancel()
		for n := range 100 {
			if n == 50 {
				fault()
			}
			sent++
			must(t, c.Put(ctx, "OUT", sdk.Message{Body: fmt.Append(nil, sent), Persistent: true}))
		}
		for received < sent {
			delivery, err := back.Next(ctx)
			must(t, err)
			if received++; string(delivery.Body) != strconv.Itoa(received) {
				t.Fatalf("message %d came back as %s", received, delivery.Body)
			}
			delivery.Ack()
		}
	}
	roundTrip(func() {})
	owner, _ := p.settle()
	roundTrip(owner.Kill)
	owner.Launch()

	owner, _ = p.settle()
	roundTrip(owner.link.Cut)
	owner.link.Heal()

	owner, _ = p.settle()
	var thaw func()
	roundTrip(func() { thaw = owner.freeze() })
	roundTrip(thaw)
}

// The pair is a cluster's only full repository, so its standby also has to rebuild that.
func clusterFollowsOwner(t *testing.T, db *pgtest.Database) {
	p := newPair(t, db, shortLease)
	for _, i := range p.instances {
		i.Options.Settings = append(i.Options.Settings, "cluster.listen="+reserveAddress())
	}
	owner, standby := p.start(`
		ALTER QMGR REPOS(C)
		DEFINE CHANNEL(C.QM1) CHLTYPE(CLUSRCVR) CLUSTER(C) CONNAME('` + p.connName() + `')`)
	shop := brokertest.Start(t, brokertest.Options{Settings: []string{"name=SHOP"}})
	shop.MQSC(`
		DEFINE CHANNEL(C.SHOP) CHLTYPE(CLUSRCVR) CLUSTER(C) CONNAME('` + connName(shop.Address("grpc")) + `')
		DEFINE CHANNEL(C.QM1) CHLTYPE(CLUSSDR) CLUSTER(C) CONNAME('` + p.connName() + `')`)

	// The last round is back on the first instance, whose copy of the repository is out of date.
	for round := range 3 {
		if round > 0 {
			owner.link.Cut()
			p.awaitServing(standby)
			owner.link.Heal()
			owner, standby = p.settle()
		}
		queue := fmt.Sprint("Q", round)
		owner.MQSC("DEFINE QLOCAL(" + queue + ") CLUSTER(C)")
		p.await("SHOP can put to "+queue, func() bool { return shop.CLI("", "put", queue, "hello", "--persistent").Status == 0 })
		if got := owner.CLI("", "get", queue, "--count", "1", "--wait", "50s"); got.Stdout != "hello\n" {
			t.Fatalf("round %d: %+v", round, got)
		}
	}
}
