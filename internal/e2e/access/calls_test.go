package access

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestRulesApplyToTheConsoleAndToControlCalls(t *testing.T) {
	t.Parallel()
	s := startSite(t, brokertest.Options{Listeners: []string{"console"}})
	s.addUser("boss", "--group", "mqm")
	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte(password), 0o600))
	browser := newHTTPClient(t.Context(), s.Address("console"), as("boss"))
	try := func() (answers []string) {
		_, signIn := browser.request(http.MethodPost, "/api/sign-in", `{"user":"boss","password":"`+password+`"}`)
		_, scrape := browser.request(http.MethodGet, "/metrics", "")
		return []string{fmt.Sprint(signIn), fmt.Sprint(scrape), s.try("", "user", "list", "--user", "boss", "--password-file", file).Stderr}
	}
	if answers := fmt.Sprint(try()); answers != "[<nil> <nil> ]" {
		t.Fatal(answers)
	}
	s.mqsc("SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN')")
	for i, answer := range try() {
		expect(t, answer, []string{"GRAFTMQ.CONSOLE", "GRAFTMQ.CONSOLE", "GRAFTMQ.GRPC"}[i]+" refuses")
	}
	s.run("", "user", "list")
	_, err := browser.request(http.MethodGet, "/healthz", "")
	must(t, err)
}

func TestOpenSessionsFollowAChangeOfTheirUser(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	s.mqsc("SET CHLAUTH('*') TYPE(USERMAP) CLNTUSER('boss') MCAUSER('bob')\nSET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN')\nDEFINE GROUPLIMIT('slow') MAXRATE(7)")
	mapped, ann := s.open("mqtt", as("boss")), s.open("amqp", as("ann"))
	s.run("another-password", "user", "passwd", "boss")
	awaitEnd(t, mapped)
	s.addUser("ann", "--replace", "--group", "staff", "--group", "slow")
	s.awaitStatus("ann", "MAXRATE", 7)
	s.addUser("ann", "--replace", "--group", "mqm")
	awaitEnd(t, ann)
}
