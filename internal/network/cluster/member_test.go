package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/sdk"
)

func TestMembersShareWhatTheyDefineUntilTheyLeave(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A", "B")
		a, b := members[0], members[1]
		await(t, b, "DISPLAY CLUSQMGR(*)", "CLUSQMGR QMTYPE DEFTYPE CONNAME", "A NORMAL CLUSSDRA A, B NORMAL CLUSRCVR B, FR REPOS CLUSSDRB FR")

		a.MQSC(`DEFINE TOPIC(STOCK) TOPICSTR('stock') CLUSTER(C) CLROUTE(TOPICHOST) DEFPSIST(YES)
		DEFINE QLOCAL(ORDERS) CLUSTER(C) DEFBIND(NOTFIXED)
		DEFINE QLOCAL(PRIVATE)`)
		fr.MQSC("DEFINE QALIAS(ORDERS) CLUSTER(C)")
		await(t, b, "DISPLAY TOPIC(*) TYPE(CLUSTER)", "TOPIC TOPICSTR CLUSQMGR CLROUTE CLSTATE DEFPSIST QMID", "STOCK stock A TOPICHOST ACTIVE YES "+a.Node.ID())
		await(t, b, "DISPLAY QCLUSTER(*)", "QUEUE CLUSQMGR CLUSQT DEFBIND", "ORDERS A QLOCAL NOTFIXED, ORDERS FR QALIAS OPEN")
		await(t, a, "DISPLAY QUEUE(ORDERS) CLUSINFO", "TYPE CLUSQMGR", "QLOCAL, QCLUSTER A, QCLUSTER FR")
		await(t, a, "DISPLAY TOPIC(STOCK) TYPE(ALL)", "TYPE CLSTATE", "LOCAL ACTIVE, CLUSTER ACTIVE")
		b.Put("PRIVATE@A", "by a channel made on demand")
		a.Get(sdk.Source{Queue: "PRIVATE"}, 1)
		await(t, b, "DISPLAY CLUSQMGR(A)", "STATUS", "RUNNING")

		a.MQSC("SUSPEND QMGR CLUSTER(C)\nALTER QLOCAL(ORDERS) PUT(DISABLED)")
		a.Restart()
		await(t, b, "DISPLAY QCLUSTER(ORDERS)", "PUT", "DISABLED, ENABLED")
		await(t, b, "DISPLAY CLUSQMGR(A)", "SUSPEND", "YES")
		a.MQSC("RESUME QMGR CLUSTER(C)\nALTER TOPIC(STOCK) CLUSTER(' ')")
		await(t, b, "DISPLAY CLUSQMGR(A)", "SUSPEND", "NO")
		awaitTopics(t, b, "")

		a.MQSC("ALTER CHANNEL(C.A) CHLTYPE(CLUSRCVR) CLUSTER('')")
		awaitMembers(t, b, "B", "FR")
		await(t, b, "DISPLAY QCLUSTER(*)", "CLUSQMGR", "FR")
		awaitMembers(t, a)
		a.MQSC("ALTER CHANNEL(C.A) CHLTYPE(CLUSRCVR) CLUSTER(C)")
		await(t, b, "DISPLAY QCLUSTER(*)", "CLUSQMGR", "A, FR")
	})
}

func TestConflictingTopicsAreRefused(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A", "B")
		a, b := members[0], members[1]
		a.MQSC("DEFINE TOPIC(FRUIT) TOPICSTR('price/fruit') CLUSTER(C) CLROUTE(TOPICHOST)")
		awaitTopics(t, b, "FRUIT A ACTIVE")
		for _, at := range members {
			for _, topic := range []string{"price", "price/fruit/apples"} {
				wantRefusal(t, at, "DEFINE TOPIC(OTHER) CLUSTER(C) TOPICSTR('"+topic+"')", sdk.ReasonClusterTopicConflict, "TOPIC(FRUIT) on A")
			}
		}
		wantRefusal(t, b, "DEFINE TOPIC(OTHER) CLUSTER(C) TOPICSTR('price/fruit')", sdk.ReasonClusterTopicConflict, "CLROUTE(TOPICHOST)")
		wantRefusal(t, b, "ALTER TOPIC(SYSTEM.BASE.TOPIC) CLUSTER(C)", sdk.ReasonClusterTopicConflict, "CLROUTE(TOPICHOST)")
		wantRefusal(t, b, "DEFINE TOPIC(FRUIT) CLUSTER(C) TOPICSTR('fruit') CLROUTE(TOPICHOST)", sdk.ReasonClusterTopicConflict, `"price/fruit"`)
		b.MQSC(`DEFINE TOPIC(FRUIT) TOPICSTR('price/fruit') CLUSTER(C) CLROUTE(TOPICHOST)
		DEFINE TOPIC(CAKE) TOPICSTR('price/fruitcake') CLUSTER(C)
		DELETE TOPIC(CAKE)
		DELETE TOPIC(FRUIT)`)
		awaitTopics(t, a, "FRUIT A ACTIVE")

		// What a member cannot know of, the repository refuses later.
		net.Cut(b, fr)
		awaitMention(t, b, "DISPLAY CLUSQMGR(B)", "PROBLEM", "C.FR")
		a.MQSC("DEFINE TOPIC(NEWS) TOPICSTR('news') CLUSTER(C)")
		awaitTopics(t, a, "FRUIT A ACTIVE, NEWS A ACTIVE")
		b.MQSC("DEFINE TOPIC(SPORT) TOPICSTR('news/sport') CLUSTER(C) CLROUTE(TOPICHOST)")
		net.Mend(b, fr)
		awaitTopics(t, b, "FRUIT A ACTIVE, NEWS A ACTIVE, SPORT B INVALID")
		awaitMention(t, a, "DISPLAY TCLUSTER(SPORT)", "PROBLEM", "TOPIC(NEWS) on A")
		if active := b.Cluster.View().ActiveTopics(); len(active) != 2 {
			t.Errorf("B routes by %+v", active)
		}
		a.MQSC("DELETE TOPIC(NEWS)")
		awaitTopics(t, a, "FRUIT A ACTIVE, SPORT B ACTIVE")
	})
}

func TestAMemberStartsFromItsCacheAndChangesWait(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A", "B")
		a, b := members[0], members[1]
		a.MQSC("DEFINE TOPIC(OLD) TOPICSTR('old') CLUSTER(C)\nDEFINE QLOCAL(Q)")
		awaitTopics(t, b, "OLD A ACTIVE")
		fr.Stop()
		b.Restart()
		if got := columns(b, "DISPLAY TCLUSTER(*)", "TOPIC CLSTATE"); got != "OLD ACTIVE" {
			t.Errorf("after a restart B has %q", got)
		}
		b.Put("Q@A", "with no repository")
		a.Get(sdk.Source{Queue: "Q"}, 1)

		a.MQSC("DEFINE TOPIC(NEW) TOPICSTR('new') CLUSTER(C)\nDELETE TOPIC(OLD)")
		a.Restart()
		awaitTopics(t, a, "NEW A PENDING, OLD A PENDING")
		awaitMention(t, a, "DISPLAY TCLUSTER(NEW)", "PROBLEM", "cannot reach FR:1414")
		if active := a.Cluster.View().ActiveTopics(); len(active) != 1 || active[0].Name != "OLD" {
			t.Errorf("A routes by %+v, unlike B", active)
		}
		fr.Start()
		awaitTopics(t, a, "NEW A ACTIVE")
		awaitTopics(t, b, "NEW A ACTIVE")
	})
}

func TestANameHasOneHolder(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A", "B")
		a, b := members[0], members[1]
		twin := net.StartAt("elsewhere", "A", "DEFINE QLOCAL(TWIN) CLUSTER(C)")
		twin.Join("C", fr)
		awaitMention(t, twin, "DISPLAY CLUSQMGR(A)", "CLSTATE PROBLEM", "INVALID cluster C already has a broker named A, at A with QMID("+a.Node.ID())
		awaitMembers(t, twin, "A", "SYSTEM.TEMPQMGR.FR")
		await(t, twin, "DISPLAY CHSTATUS(C.FR)", "STATUS", "RETRYING")

		// A copy of the script gets no further than a name alone.
		twin.MQSC("ALTER CHANNEL(C.A) CHLTYPE(CLUSRCVR) CONNAME('A')\nREFRESH CLUSTER(C)")
		twin.Restart()
		awaitMention(t, twin, "DISPLAY CLUSQMGR(A)", "PROBLEM", "already has")
		await(t, b, "DISPLAY CLUSQMGR(A)", "QMID", a.Node.ID())
		twin.Stop()

		// One that is made anew at the same address takes over by itself, and so does one that moves.
		a.Stop()
		remade := net.Start("A", "")
		remade.Join("C", fr)
		await(t, b, "DISPLAY CLUSQMGR(A)", "QMID", remade.Node.ID())
		remade.Stop()
		remade.Host = "moved"
		remade.Start()
		remade.MQSC("ALTER CHANNEL(C.A) CHLTYPE(CLUSRCVR) CONNAME('moved')")
		await(t, b, "DISPLAY CLUSQMGR(A)", "CONNAME", "moved")

		remade.Stop()
		twin.Start()
		twin.MQSC("ALTER CHANNEL(C.A) CHLTYPE(CLUSRCVR) CONNAME('elsewhere')")
		fr.MQSC("RESET CLUSTER(C) ACTION(FORCEREMOVE) QMNAME(A)")
		await(t, b, "DISPLAY QCLUSTER(*)", "QUEUE QMID", "TWIN "+twin.Node.ID())
	})
}

func TestARemovedMemberStaysOutUntilItIsRefreshed(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A", "B")
		a, b := members[0], members[1]
		a.MQSC("DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(C)")
		awaitTopics(t, b, "T A ACTIVE")
		wantRefusal(t, b, "RESET CLUSTER(C) ACTION(FORCEREMOVE) QMNAME(A)", sdk.ReasonCommandFailed, "not a full repository")
		wantRefusal(t, fr, "RESET CLUSTER(C) ACTION(FORCEREMOVE) QMNAME(Z)", sdk.ReasonUnknownObject, "no member")
		wantRefusal(t, fr, "RESET CLUSTER(C) ACTION(FORCEREMOVE) QMNAME(FR)", sdk.ReasonCommandFailed, "itself")

		fr.MQSC("RESET CLUSTER(C) ACTION(FORCEREMOVE) QMID('" + a.Node.ID() + "')")
		awaitMembers(t, b, "B", "FR")
		awaitTopics(t, b, "")
		a.Restart()
		awaitMention(t, a, "DISPLAY CLUSQMGR(A)", "CLSTATE PROBLEM", "INVALID A was removed")
		awaitMembers(t, fr, "B", "FR")
		a.MQSC("REFRESH CLUSTER(C) REPOS(YES)")
		awaitTopics(t, b, "T A ACTIVE")
	})
}

func TestPSCLUSKeepsAMemberOutAndBarsTopicsAtTheRepositories(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A", "B")
		a, b := members[0], members[1]
		b.MQSC("ALTER QMGR PSCLUS(DISABLED)")
		wantRefusal(t, b, "DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(C)", sdk.ReasonClusterTopicsDisabled, "B has PSCLUS(DISABLED)")
		a.MQSC("DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(C)\nDEFINE QLOCAL(Q) CLUSTER(C)")
		await(t, b, "DISPLAY QCLUSTER(*)", "QUEUE", "Q")
		awaitTopics(t, b, "")
		awaitTopics(t, fr, "T A ACTIVE")
		wantRefusal(t, a, "ALTER QMGR PSCLUS(DISABLED)", sdk.ReasonClusterTopicExists, "TOPIC(T)")
		wantRefusal(t, fr, "ALTER QMGR PSCLUS(DISABLED)", sdk.ReasonClusterTopicExists, "TOPIC(T)")

		a.MQSC("DELETE TOPIC(T)")
		awaitTopics(t, fr, "")
		fr.MQSC("ALTER QMGR PSCLUS(DISABLED)")
		await(t, a, "DISPLAY CLUSQMGR(FR)", "PSCLUS", "DISABLED")
		wantRefusal(t, a, "DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(C)", sdk.ReasonClusterTopicsDisabled, "full repositories")
		late := net.Start("LATE", "DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(C)\nDEFINE QLOCAL(Q) CLUSTER(C)")
		late.Join("C", fr)
		awaitTopics(t, late, "T LATE INVALID")
		await(t, a, "DISPLAY QCLUSTER(Q)", "CLUSQMGR", "A, LATE")
		fr.MQSC("ALTER QMGR PSCLUS(ENABLED)")
		awaitTopics(t, a, "T LATE ACTIVE")
	})
}

func TestOverlappingClustersStayApart(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr := net.Start("FR", `DEFINE NAMELIST(BOTH) NAMES(EAST, WEST)
		ALTER QMGR REPOSNL(BOTH)
		DEFINE CHANNEL(EAST.FR) CHLTYPE(CLUSRCVR) CLUSTER(EAST) CONNAME('FR')
		DEFINE CHANNEL(WEST.FR) CHLTYPE(CLUSRCVR) CLUSNL(BOTH) CONNAME('FR')
		DEFINE QLOCAL(SHARED) CLUSNL(BOTH)`)
		east, west := net.Start("E", "DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(EAST)"), net.Start("W", "DEFINE TOPIC(T) TOPICSTR('t') CLUSTER(WEST) CLROUTE(TOPICHOST)")
		east.Join("EAST", fr)
		west.Join("WEST", fr)
		await(t, fr, "DISPLAY CLUSQMGR(*)", "CLUSQMGR CLUSTER", "E EAST, FR EAST, FR WEST, W WEST")
		await(t, fr, "DISPLAY TCLUSTER(*) CLUSTER(W*)", "CLUSQMGR CLSTATE", "W ACTIVE")
		awaitMembers(t, east, "E", "FR")
		awaitTopics(t, east, "T E ACTIVE")
		await(t, west, "DISPLAY QCLUSTER(*)", "QUEUE CLUSTER", "SHARED WEST")

		wantRefusal(t, fr, "ALTER QMGR REPOS(EAST)", sdk.ReasonRepositoryNameConflict, "REPOSNL")
		wantRefusal(t, fr, "ALTER QLOCAL(SHARED) CLUSTER(EAST)", sdk.ReasonClusterNameConflict, "CLUSNL")
		wantRefusal(t, fr, "ALTER QLOCAL(SHARED) USAGE(XMITQ)", sdk.ReasonClusterQueueUsage, "transmission")
		fr.MQSC("DEFINE NAMELIST(ONE) NAMES(WEST)\nALTER QLOCAL(SHARED) CLUSNL(ONE)\nALTER NAMELIST(ONE) NAMES(EAST)")
		await(t, west, "DISPLAY QCLUSTER(*)", "QUEUE", "")
		await(t, east, "DISPLAY QCLUSTER(*)", "QUEUE", "SHARED")
	})
}

func TestAWrongWayInShowsItsCause(t *testing.T) {
	simulated(t, func(t *testing.T, net *networktest.Network) {
		fr, members := startCluster(t, net, "A")
		b := net.Start("B", "")
		b.Join("C")
		awaitMention(t, b, "DISPLAY CLUSQMGR(B)", "CLSTATE PROBLEM", "PENDING no full repository is known")
		b.MQSC("DEFINE CHANNEL(C.A) CHLTYPE(CLUSSDR) CLUSTER(C) CONNAME('nowhere')")
		awaitMention(t, b, "DISPLAY CLUSQMGR(SYSTEM.TEMPQMGR.*)", "STATUS PROBLEM", "RETRYING cannot reach nowhere:1414")
		b.MQSC("ALTER CHANNEL(C.A) CHLTYPE(CLUSSDR) CONNAME('" + members[0].Host + "')")
		awaitMention(t, b, "DISPLAY CLUSQMGR(B)", "PROBLEM", "A is not a full repository of cluster C")
		b.MQSC("DEFINE CHANNEL(C.FR) CHLTYPE(CLUSSDR) CLUSTER(C) CONNAME('FR')")
		awaitMembers(t, fr, "A", "B", "FR")
	})
}

func TestABrokerAnnouncesOnlyItself(t *testing.T) {
	t.Parallel()
	net := newNetwork(t)
	fr, members := startCluster(t, net.Network, "A", "B")
	a := members[0]
	self := cluster.Member{Cluster: "C", Name: "A", ID: a.Node.ID(), Channel: "C.A", ConnName: "A"}
	other, abroad, disguised := self, self, self
	other.Name, abroad.Cluster, disguised.ID = "B", "D", members[1].Node.ID()
	for name, c := range map[string]struct {
		from   cluster.Member
		record cluster.Record
		reason sdk.Reason
	}{
		"another's name":   {other, cluster.Record{Member: other}, sdk.ReasonNotAuthorized},
		"another's record": {self, cluster.Record{Member: other, Departure: cluster.Left}, sdk.ReasonNotAuthorized},
		"another's QMID":   {self, cluster.Record{Member: disguised}, sdk.ReasonNotAuthorized},
		"another's topic":  {self, cluster.Record{Member: self, Topics: []cluster.Topic{{Cluster: "C", Owner: "B", Name: "T"}}}, sdk.ReasonNotAuthorized},
		"another's queue":  {self, cluster.Record{Member: self, Queues: []cluster.Queue{{Cluster: "C", Owner: "B", Name: "Q"}}}, sdk.ReasonNotAuthorized},
		"another cluster":  {abroad, cluster.Record{Member: abroad}, sdk.ReasonChannelConfig},
	} {
		request := map[string]any{"Cluster": c.from.Cluster, "From": c.from, "Announce": map[string]any{"Record": c.record}}
		if _, err := network.Call[any, any]("cluster").Do(t.Context(), a.Node, network.Target{Channel: "C.FR"}, request); sdk.ReasonOf(err) != c.reason {
			t.Errorf("%s: got %v, want reason %d", name, err, c.reason)
		}
	}

	// The channel's user decides who may join, and who may be a full repository.
	if err := fr.Authority.AddUser(t.Context(), auth.User{Name: "member", Certificates: []string{"LATE"}}, "", false); err != nil {
		t.Fatal(err)
	}
	fr.MQSC("ALTER CHANNEL(C.FR) CHLTYPE(CLUSRCVR) MCAUSER('member')")
	late := net.Start("LATE", "")
	late.Join("C", fr)
	awaitMention(t, late, "DISPLAY CLUSQMGR(LATE)", "PROBLEM", "CONNECT")
	awaitMembers(t, fr, "A", "B", "FR")
	fr.MQSC("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('member') AUTHADD(CONNECT)")
	awaitMembers(t, late, "A", "B", "FR", "LATE")
	late.MQSC("ALTER QMGR REPOS(C)")
	awaitMention(t, late, "DISPLAY CLUSQMGR(LATE)", "PROBLEM", "does not let LATE be a full repository")
	awaitRoles(t, fr, "FR VOTER")
}

func TestLargeRecordsComeInPagesUpToALimit(t *testing.T) {
	t.Parallel()
	net := newNetwork(t)
	fr, _ := startCluster(t, net.Network)
	define := func(from, to int) string {
		var script strings.Builder
		for i := from; i < to; i++ {
			fmt.Fprintf(&script, "DEFINE TOPIC(T%d) TOPICSTR('%[1]d/%s') CLUSTER(C)\n", i, strings.Repeat("x", 10_000))
		}
		return script.String()
	}
	for _, name := range []string{"A", "B", "D"} {
		net.Start(name, define(0, 60)).Join("C", fr)
	}
	networktest.Eventually(t, "the repository has every topic", func() bool { return len(fr.Cluster.View().ActiveTopics()) == 180 })
	late := net.Start("LATE", "")
	late.Join("C", fr)
	networktest.Eventually(t, "a new member has every topic", func() bool { return len(late.Cluster.View().ActiveTopics()) == 180 })

	huge := net.Start("HUGE", define(0, 105))
	huge.Join("C", fr)
	awaitMention(t, huge, "DISPLAY CLUSQMGR(HUGE)", "CLSTATE PROBLEM", "INVALID the 0 queues and 105 topics")
}
