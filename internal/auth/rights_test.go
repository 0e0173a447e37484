package auth_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

const shop = `
DEFINE TOPIC(PRICE) TOPICSTR('Price')
DEFINE TOPIC(FRUIT) TOPICSTR('Price/Fruit')
DEFINE QLOCAL(ORDERS)
DEFINE QLOCAL(SPARE)
DEFINE QALIAS(TO.FRUIT) TARGTYPE(TOPIC) TARGET(FRUIT)
DEFINE SUB(KEPT) TOPICSTR('Price/Fruit/#')
SET AUTHREC OBJTYPE(QMGR) GROUP('staff') AUTHADD(CONNECT)
`

func startShop(t *testing.T) *brokertest.Broker {
	b := brokertest.Start(t, brokertest.Options{MQSC: shop})
	addUser(t, b, "app", "--group", "staff")
	return b
}

// authrec makes a command from a change such as "AUTHADD(PUT)" and an object such as "QUEUE ORDERS".
func authrec(change, object string) string {
	objectType, profile, _ := strings.Cut(object, " ")
	return fmt.Sprintf("SET AUTHREC PROFILE('%s') OBJTYPE(%s) PRINCIPAL('app') %s", profile, objectType, change)
}

func TestEachRightIsRefusedUntilItIsGranted(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: shop, Mode: brokertest.Process})
	addUser(t, b, "app")
	for _, test := range []struct {
		right, object, command, stdin string
	}{
		{"CONNECT", "QMGR self", "explain Price", ""},
		{"CONNECT", "QMGR self", "mqsc", "DISPLAY QMGR"},
		{"PUB", "TOPIC FRUIT", "pub Price/Fruit/Apples 1", ""},
		{"PUB", "TOPIC PRICE", "pub Price/Fruit/Apples 1", ""},
		{"SUB", "TOPIC FRUIT", "sub Price/Fruit/# --count 0", ""},
		{"RESUME", "TOPIC FRUIT", "sub Price/Fruit/# --durable KEPT --count 0", ""},
		{"CTRL", "TOPIC FRUIT", "pub Price/Fruit/Apples 1 --level 1", ""},
		{"CTRL", "TOPIC FRUIT", "sub Price/Fruit/# --level 5 --count 0", ""},
		{"PUT", "QUEUE ORDERS", "put ORDERS 1", ""},
		{"PUT", "QUEUE TO.FRUIT", "put TO.FRUIT 1", ""},
		{"PUB", "TOPIC FRUIT", "put TO.FRUIT 1", ""},
		{"GET", "QUEUE ORDERS", "get ORDERS", ""},
		{"BROWSE", "QUEUE ORDERS", "get ORDERS --browse", ""},
		{"BROWSE", "QUEUE ORDERS", "dlq list --queue ORDERS", ""},
		{"GET", "QUEUE ORDERS", "dlq replay --queue ORDERS", ""},
		{"INQ", "QUEUE ORDERS", "mqsc", "DISPLAY QLOCAL(ORDERS)"},
		{"DSP", "QUEUE ORDERS", "mqsc", "DISPLAY QLOCAL(ORDERS)"},
		{"CHG", "QUEUE ORDERS", "mqsc", "ALTER QLOCAL(ORDERS) MAXDEPTH(9)"},
		{"CLR", "QUEUE ORDERS", "mqsc", "CLEAR QLOCAL(ORDERS)"},
		{"CRT", "QUEUE @class", "mqsc", "DEFINE QLOCAL(NEW)"},
		{"CRT", "QUEUE APP.**", "mqsc", "DEFINE QLOCAL(APP.NEW)"},
		{"DLT", "QUEUE SPARE", "mqsc", "DELETE QLOCAL(SPARE)"},
		{"DSP", "QMGR self", "plugin list", ""},
		{"CTRL", "QMGR self", "plugin restart selector/sql92", ""},
	} {
		t.Run(test.right+" "+test.command, func(t *testing.T) {
			// The user has every other right on the object, but for those that would stand in for this one.
			standIn := map[string]string{"RESUME": ",SUB", "INQ": ",DSP", "DSP": ",INQ"}[test.right]
			others := []string{"QMGR self", "QUEUE SYSTEM.DEFAULT.*.QUEUE", test.object}
			if test.command == "put TO.FRUIT 1" {
				others = append(others, "QUEUE TO.FRUIT", "TOPIC FRUIT")
			}
			for _, object := range others {
				b.MQSC(authrec("AUTHADD(ALL)", object))
				defer b.MQSC(authrec("AUTHRMV(ALL,CRT)", object))
			}
			b.MQSC(authrec("AUTHRMV("+test.right+standIn+")", test.object))

			refused := as(b, "app", test.stdin, strings.Fields(test.command)...)
			fails(t, refused, `user "app" lacks `+strings.Replace(test.right, "INQ", "DSP", 1))
			b.MQSC(authrec("AUTHADD("+test.right+")", test.object))
			succeeds(t, as(b, "app", test.stdin, strings.Fields(test.command)...))
		})
	}
}

func TestTopicRightsComeFromAboveAndWildcardsAreCheckedAtTheirStem(t *testing.T) {
	b := startShop(t)
	b.MQSC(authrec("AUTHADD(PUB,SUB)", "TOPIC FRUIT"))
	succeeds(t, as(b, "app", "", "sub", "Price/Fruit/+", "--count", "0"))
	fails(t, as(b, "app", "", "sub", "Price/+/Apples", "--count", "0"), "(2035)", "TOPIC(PRICE), TOPIC(SYSTEM.BASE.TOPIC)")
	fails(t, as(b, "app", "", "pub", "Price/Veg", "1"), "(2035)")
}

func TestAUserHasTheMostSpecificRecordOfItselfAndOfEachGroup(t *testing.T) {
	b := startShop(t)
	b.MQSC(authrec("AUTHADD(PUT)", "QUEUE **") + "\n" + authrec("AUTHADD(NONE)", "QUEUE ORD*"))
	succeeds(t, as(b, "app", "", "put", "SPARE", "1"))
	fails(t, as(b, "app", "", "put", "ORDERS", "1"), "(2035)")

	b.MQSC("SET AUTHREC PROFILE('*') OBJTYPE(QUEUE) GROUP('staff') AUTHADD(PUT)")
	b.Restart()
	succeeds(t, as(b, "app", "", "put", "ORDERS", "1"))
	b.MQSC("DELETE AUTHREC PROFILE('*') OBJTYPE(QUEUE) GROUP('staff')")
	fails(t, as(b, "app", "", "put", "ORDERS", "1"), "(2035)")

	addUser(t, b, "app", "--group", "mqm", "--replace")
	succeeds(t, as(b, "app", "", "put", "ORDERS", "1"))
}

func TestOnlyAdministratorsHandOutRights(t *testing.T) {
	b := startShop(t)
	b.MQSC(authrec("AUTHADD(ALL)", "QMGR self") + "\n" + authrec("AUTHADD(ALL)", "QUEUE **"))
	for _, command := range []string{"user add eve --group mqm", "user add app --group mqm --replace", "user remove app", "user list", "explain a --as app"} {
		fails(t, as(b, "app", "secret", strings.Fields(command)...), "(2035)", "mqm")
	}
	fails(t, as(b, "app", authrec("AUTHADD(ALL)", "TOPIC **"), "mqsc"), "mqm")
}

func TestRevokingEndsUseAtOnce(t *testing.T) {
	b := startShop(t)
	b.MQSC(authrec("AUTHADD(GET,PUT)", "QUEUE ORDERS") + "\n" + authrec("AUTHADD(SUB)", "TOPIC FRUIT"))
	session := connect(t, b, sdk.ConnectOptions{User: "app"})
	put := func() error {
		result := make(chan error)
		session.Send(t.Context(), []sdk.Send{{Queue: "ORDERS"}}, func(r []sdk.Result) { result <- r[0].Err })
		return <-result
	}
	_, consumeErr := session.Consume(t.Context(), sdk.Source{Queue: "ORDERS"}, sdk.ConsumerOptions{})
	_, subscribeErr := session.Subscribe(t.Context(), sdk.Subscription{Topic: "Price/Fruit/#"}, sdk.ConsumerOptions{})
	if err := errors.Join(consumeErr, subscribeErr, put()); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		right, command string
		outcome        func() error
	}{
		{"PUT", authrec("AUTHRMV(PUT)", "QUEUE ORDERS"), put},
		{"GET", authrec("AUTHRMV(GET)", "QUEUE ORDERS"), func() error { return ending(t, session) }},
		{"SUB", "DELETE AUTHREC PROFILE(FRUIT) OBJTYPE(TOPIC) PRINCIPAL('app')", func() error { return ending(t, session) }},
		{"CONNECT", "SET AUTHREC OBJTYPE(QMGR) GROUP('staff') AUTHRMV(CONNECT)", func() error { return ending(t, session) }},
	} {
		b.MQSC(step.command)
		if err := step.outcome(); !errors.Is(err, sdk.ReasonNotAuthorized) || !strings.Contains(err.Error(), "lacks "+step.right) {
			t.Errorf("after %s: %v", step.command, err)
		}
	}
}

func TestNobodyTakesOverAnothersSubscriptionOrClientID(t *testing.T) {
	b := startShop(t)
	addUser(t, b, "other", "--group", "staff")
	b.MQSC("SET AUTHREC PROFILE(FRUIT) OBJTYPE(TOPIC) GROUP('staff') AUTHADD(SUB,RESUME)")
	resume := strings.Fields("sub Price/Fruit/# --durable MINE --count 0")
	succeeds(t, as(b, "app", "", resume...))
	fails(t, as(b, "other", "", resume...), "(2434)")
	b.MQSC("ALTER SUB(MINE) VARUSER(ANY)")
	succeeds(t, as(b, "other", "", resume...))

	connect(t, b, sdk.ConnectOptions{User: "app", ClientID: "till-1"})
	_, err := b.Native().Connect(t.Context(), sdk.ConnectOptions{User: "other", Password: password, ClientID: "till-1", Takeover: true})
	if !errors.Is(err, sdk.ReasonIdentityMismatch) {
		t.Errorf("taking over a client id: %v", err)
	}
}

func TestAWillIsSentWithItsUsersRightsAfterACrash(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: shop + authrec("AUTHADD(PUT)", "QUEUE ORDERS"), Binary: true})
	addUser(t, b, "app", "--group", "staff")
	connect(t, b, sdk.ConnectOptions{User: "app", ClientID: "till-1", KeepFor: sdk.Forever, Will: &sdk.Will{Send: sdk.Send{Queue: "ORDERS"}}})
	b.Kill()
	b.Start()
	brokertest.Eventually(t, "the will has come", func() bool { return strings.Contains(b.CLI("", "get", "ORDERS", "--json").Stdout, `"user":"app"`) })
}

func TestTheAuditLogHasChangesAndRefusalsButNoSecrets(t *testing.T) {
	b := startShop(t)
	addUser(t, b, "admin", "--group", "mqm")
	succeeds(t, as(b, "admin", "ALTER QLOCAL(ORDERS) MAXDEPTH(7)\nDISPLAY QMGR\nDEFINE CHANNEL(C) CHLTYPE(SDR) CONNAME('h') XMITQ(X) PASSWORD('hunter2')", "mqsc"))
	fails(t, as(b, "app", "", "put", "ORDERS", "1"), "(2035)")
	fails(t, as(b, "app", "CLEAR QLOCAL(ORDERS)", "mqsc"), "lacks CLR")
	fails(t, as(b, "app", "", "user", "list"), "(2035)")
	fails(t, b.CLI("", "GRAFTMQ_PASSWORD=hunter2", "put", "ORDERS", "1", "--user", "app"), "(2035)")
	b.Stop()

	changes, refusals := auditLog(t, b, "changes"), auditLog(t, b, "refusals")
	for text, wanted := range map[string][]string{
		changes:  {`"user":"admin","detail":"ALTER QLOCAL(ORDERS) MAXDEPTH(7)"`, `user add \"admin\"`, "SET AUTHREC", "DEFINE CHANNEL(C)"},
		refusals: {"lacks PUT", "lacks CLR", "may not list users", `"user":"app","address":"127.0.0.1","reason":2035`},
	} {
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %s in:\n%s", want, text)
			}
		}
	}
	for _, unwanted := range []string{"hunter2", password, "argon2", "DISPLAY", `"detail":"CLEAR`} {
		if strings.Contains(changes+refusals+b.Log(), unwanted) {
			t.Errorf("%q is in a log:\n%s%s", unwanted, changes, refusals)
		}
	}
}
