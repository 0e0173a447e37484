package partition_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/network/partition"
)

func inCluster(t *testing.T, attributes string, test func(w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Network: networktest.New(t)}
		var records []cluster.Record
		var members []network.Member
		for _, n := range []string{"A", "B", "C"} {
			r := cluster.Record{Member: cluster.Member{Cluster: "SHOP", Name: n, Channel: "TO." + n, ConnName: n}}
			if n != "A" {
				r.Queues = []cluster.Queue{{Cluster: "SHOP", Owner: n, Name: "Q", NotFixed: attributes != ""}}
			}
			records = append(records, r)
			members = append(members, network.Member{Name: n, Cluster: "SHOP", Channel: "TO." + n, ConnName: n})
		}
		start := func(n, script string) *networktest.Broker {
			b := w.Start(n, fmt.Sprintf("DEFINE CHANNEL(TO.%s) CHLTYPE(CLUSRCVR) CLUSTER(SHOP) CONNAME('%[1]s')\n", n)+script)
			views := &cluster.Views{}
			views.Set(cluster.NewView(records...))
			b.Node.SetMembers(members)
			partition.Attach(b.Node, views)
			return b
		}
		w.a, w.b, w.c = start("A", ""), start("B", "DEFINE QLOCAL(Q) "+attributes), start("C", "DEFINE QLOCAL(Q) "+attributes)
		test(w)
	})
}
