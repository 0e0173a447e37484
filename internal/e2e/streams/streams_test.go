package streams_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/queued"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// run expects a command to succeed, and returns its output.
func run(t *testing.T, b *brokertest.Broker, stdin string, args ...string) string {
	t.Helper()
	outcome := b.CLI(stdin, args...)
	if outcome.Status != 0 {
		t.Fatalf("graftmq %q: %+v", args, outcome)
	}
	return outcome.Stdout
}

// withProperties adds psc properties, such as "Topic=a", to a command line.
func withProperties(line string, properties ...string) []string {
	args := strings.Fields(line)
	for _, property := range properties {
		args = append(args, "--prop", "psc."+property)
	}
	return args
}

func awaitDepth(t *testing.T, b *brokertest.Broker, queue string, depth int) {
	t.Helper()
	brokertest.Eventually(t, fmt.Sprintf("%s has %d messages", queue, depth), func() bool {
		return b.MQSC("DISPLAY QLOCAL(" + queue + ") CURDEPTH")[0]["CURDEPTH"] == fmt.Sprint(depth)
	})
}

// post puts a persistent command over HTTP, and tries again until the broker has taken it.
func post(ctx context.Context, address, queue, properties, body string) error {
	for {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/ibmmq/rest/v3/messaging/qmgr/QM1/queue/"+queue+"/message", strings.NewReader(body))
		if err != nil {
			return err
		}
		for name, value := range map[string]string{
			"ibm-mq-rest-csrf-token": "1", "ibm-mq-md-persistence": "persistent", "ibm-mq-md-replyTo": "REPLY", "graftmq-properties": properties,
		} {
			request.Header.Set(name, value)
		}
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			text, _ := io.ReadAll(response.Body)
			response.Body.Close()
			if response.StatusCode == http.StatusCreated {
				return nil
			} else if response.StatusCode != http.StatusServiceUnavailable {
				return fmt.Errorf("%s: %s", response.Status, text)
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestManySendersOverHTTPBesideAFullSubscriberAndThroughKills(t *testing.T) {
	t.Parallel()
	const senders, each, room = 20, 40, 5
	b := brokertest.Start(t, brokertest.Options{Binary: true, Listeners: []string{"http"}, MQSC: fmt.Sprintf(`DEFINE QLOCAL(REPLY)
		DEFINE QLOCAL(ROOMY)
		DEFINE QLOCAL(FULL) MAXDEPTH(%d)
		ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE)`, room)})
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	address := b.Address("http")
	for _, queue := range []string{"ROOMY", "FULL"} {
		if err := post(ctx, address, queued.ControlQueue, "psc.Command=RegSub&psc.Topic=orders/%23&psc.QName="+queue, ""); err != nil {
			t.Fatal(err)
		}
	}
	awaitDepth(t, b, "REPLY", 2)

	var accepted atomic.Int64
	for sender := range senders {
		group.Go(func() {
			for n := range each {
				// The duplicate id makes it safe to put a command again when its answer is lost.
				properties := fmt.Sprintf("psc.Command=Publish&psc.Topic=orders/%d&_AMQ_DUPL_ID=%[1]d-%d", sender, n)
				if err := post(ctx, address, queued.DefaultStream, properties, fmt.Sprint(sender, n)); err != nil {
					t.Error(err)
					return
				}
				accepted.Add(1)
			}
		})
	}
	for _, after := range []int64{senders * each / 4, senders * each / 2} {
		brokertest.Eventually(t, "more commands are accepted", func() bool { return accepted.Load() >= after })
		b.Kill()
		b.Start()
	}
	group.Wait()
	awaitDepth(t, b, queued.DefaultStream, 0)
	for queue, depth := range map[string]int{"ROOMY": senders * each, "FULL": room, "SYSTEM.DEAD.LETTER.QUEUE": senders*each - room, "REPLY": 2 + senders*each} {
		awaitDepth(t, b, queue, depth)
	}
	next := map[int]int{}
	for line := range strings.Lines(run(t, b, "", "get", "ROOMY")) {
		var sender, n int
		if _, err := fmt.Sscan(line, &sender, &n); err != nil || n != next[sender] {
			t.Fatalf("got %q, when that sender's next is %d", line, next[sender])
		}
		next[sender]++
	}
	if got := run(t, b, "", "get", "REPLY", "--json"); strings.Count(got, `"pscr.Completion":"ok"`) != 2+senders*each {
		t.Errorf("the responses are %.2000s", got)
	}
}

func TestItStaysOutOfAnAdministratorsWay(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(REPLY)"})
	before := run(t, b, "", "dump")
	run(t, b, "", "put", queued.DefaultStream, "no command", "--persistent")
	run(t, b, "", withProperties("put "+queued.DefaultStream+" 1 --reply-to REPLY", "Command=Publish", "Topic=a")...)
	awaitDepth(t, b, "REPLY", 1)
	brokertest.Eventually(t, "the interface has closed its session", func() bool {
		return b.MQSC("DISPLAY PUBSUB TYPE(STREAM) WHERE(CURDEPTH EQ 1) LEFT")[0]["LEFT"] == "1" &&
			len(b.Display("DISPLAY CONN(*) WHERE(APPLTAG EQ '"+queued.Application+"')")) == 0
	})
	if after := run(t, b, "", "dump"); after != before {
		t.Errorf("the dump was\n%s\nand is\n%s", before, after)
	}
	script := fmt.Sprintf("ALTER QLOCAL(%s) MAXDEPTH(9)\nCLEAR QLOCAL(%[1]s)\nDELETE QLOCAL(%[1]s)\nDELETE QLOCAL(%s)", queued.DefaultStream, queued.ControlQueue)
	if got := run(t, b, script, "mqsc", "--dry-run"); !strings.Contains(got, "discarding 1 message") {
		t.Errorf("the dry run says %s", got)
	}
	b.MQSC(script)
}

func TestRegistrationsSurviveADump(t *testing.T) {
	t.Parallel()
	old, fresh := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(REPLY)"}), brokertest.Start(t, brokertest.Options{})
	const put = "put " + queued.ControlQueue + " x --reply-to REPLY --correl-id mine"
	run(t, old, "", withProperties(put, "Command=RegSub", "Topic=a", "SubName=it's mine", "RegOpt=CorrelAsId")...)
	run(t, old, "", withProperties(put, "Command=RegSub", "Topic=b", "RegOpt=CorrelAsId")...)
	awaitDepth(t, old, "REPLY", 2)
	run(t, fresh, run(t, old, "", "dump"), "mqsc")
	if subs := fresh.MQSC("DISPLAY SUB('queued*')"); len(subs) != 2 {
		t.Fatalf("the subscriptions are %v", subs)
	}
	run(t, fresh, "", withProperties(put, "Command=DeregSub", "RegOpt=CorrelAsId,DeregAll")...)
	awaitDepth(t, fresh, "REPLY", 1)
	if subs := fresh.Display("DISPLAY SUB('queued*')"); len(subs) > 0 {
		t.Errorf("the subscriptions are still %v", subs)
	}
}

func TestExplainFollowsACommand(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: `DEFINE QLOCAL(REPLY)
		DEFINE QALIAS(IN) TARGET(SYSTEM.BROKER.DEFAULT.STREAM)
		DEFINE TOPIC(SHUT) TOPICSTR('shut') PUB(DISABLED)`})
	run(t, b, "", withProperties("put IN x --reply-to REPLY", "Command=RegSub", "Topic=a", "SubName=mine")...)
	awaitDepth(t, b, "REPLY", 1)
	expect := func(want string, properties ...string) {
		t.Helper()
		got := strings.Join(strings.Fields(run(t, b, "", withProperties("explain --queue IN --reply-to REPLY", properties...)...)), " ")
		if !strings.Contains(got, "it is a command for the queued interface") || !strings.Contains(got, want) {
			t.Errorf("for %q it says %s", properties, got)
		}
	}
	expect(`would publish it on "a". Matching subscriptions (level 1 takes it) delivered queued:mine`, "Command=Publish", "Topic=a")
	expect(`local queued:mine on "a" it is the publisher's own`, "Command=Publish", "Topic=a", "PubOpt=OtherSubsOnly")
	expect(`would fail to publish it on "shut" with MQRC_PUT_INHIBITED`, "Command=Publish", "Topic=shut")
	expect(`would take it as DeregSub on "a"`, "Command=DeregSub", "Topic=a")
	expect("would refuse it with MQRC_RFH_PARM_MISSING (2339)")
	b.MQSC("ALTER QMGR PSMODE(COMPAT)")
	expect("PSMODE(COMPAT) has stopped", "Command=Publish", "Topic=a")
	if got := run(t, b, "", "explain", "--queue", "REPLY"); strings.Contains(got, "command") {
		t.Errorf("of another queue it says %s", got)
	}
}
