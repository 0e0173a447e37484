package cli_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/cli"
)

// A step is a command and what it should do. Its stdout and stderr are patterns that must match the whole output.
type step struct {
	command, stdin string
	status         int
	stdout, stderr string
}

func runSteps(t *testing.T, script string, steps ...step) {
	t.Helper()
	b := brokertest.Start(t, brokertest.Options{MQSC: script, Settings: []string{"storage.plugin=memory"}})
	matches := func(pattern, text string) bool {
		return regexp.MustCompile(`\A(?:` + pattern + `)\z`).MatchString(text)
	}
	for _, s := range steps {
		got := b.CLI(s.stdin, strings.Fields(s.command)...)
		stderr := strings.TrimPrefix(got.Stderr, "subscribed\n")
		if got.Status != s.status || !matches(s.stdout, got.Stdout) || !matches(s.stderr, stderr) {
			t.Errorf("graftmq %s\n got %+.600v\nwant %+.600v", s.command, got, s)
		}
	}
}

func TestHeadersAndProperties(t *testing.T) {
	runSteps(t, "DEFINE QLOCAL(Q) DEFPSIST(YES) DEFPRTY(4)",
		step{command: "put Q defaults --prop s=5=5 --prop i:int=5 --prop f:float=5 --prop b:bool=true --prop x:bytes=AF23"},
		step{command: "put Q own --non-persistent --priority 0 --msg-id m --correl-id c --reply-to R --content-type text/plain --type T --expiry 1h"},
		step{command: "put Q later --delay 1h"},
		step{command: "get Q --browse --correl-id c --json", stdout: `\{"topic":"","body":"own","props":\{\},"persistent":false,"priority":0,` +
			`"msg_id":"m","correl_id":"c","origin":"QM1","user":"","retained":false,"backout_count":0,.*` +
			`"content_type":"text/plain","type":"T","reply_to":"R","expires_at":".+"\}\n`},
		step{command: "get Q --msg-id m", stdout: "own\n"},
		step{command: "get Q --selector i=6"},
		step{command: "get Q --json", stdout: `.*"props":\{"b":true,"f":5\.0,"i":5,"s":"5=5","x":\{"base64":"ryM="\}\},"persistent":true,"priority":4,.*\n`},
	)
}

func TestCountTakesNoMoreThanItPrints(t *testing.T) {
	unchanged := `(.*"backout_count":0.*\n){2}`
	runSteps(t, "DEFINE QLOCAL(Q)\nDEFINE SUB(S) TOPICSTR('t')",
		step{command: "put Q 1 2 3 4"},
		step{command: "get Q --count 0"},
		step{command: "get Q --count 2", stdout: "1\n2\n"},
		step{command: "get Q --count 5 --wait 1ms --json", stdout: unchanged},
		step{command: "pub t 1 2 3"},
		step{command: "sub t --durable S --count 1", stdout: "1\n"},
		step{command: "sub --durable S --wait 1ms --json", stdout: unchanged},
		step{command: "unsub S"},
		step{command: "sub --durable S", status: 1, stderr: `MQRC_NO_SUBSCRIPTION \(2428\): .*\n`},
	)
}

func TestSubscriptionOptions(t *testing.T) {
	runSteps(t, "DEFINE TOPIC(RAIL) TOPICSTR('rail')",
		step{command: "pub Watford kept --topic-object RAIL --retain"},
		step{command: "sub rail/???ford --wschema char --count 1", stdout: "kept\n"},
		step{command: "sub + --topic-object RAIL --request-only", stdout: "kept\n"},
		step{command: "sub rail/# --shared --user-data mine --json --count 1", stdout: `.*"MQSubUserData":"mine".*"retained":true.*\n`},
		step{command: "sub road --request-only", status: 1, stderr: `MQRC_NO_RETAINED_MSG .*\n`},
		step{command: "sub rail/# --durable high --level 5 --wait 0"},
		step{command: "sub rail/# --durable low --new-only --wait 0"},
		step{command: "pub rail/x intercepted"},
		step{command: "pub rail/x passed --level 4"},
		step{command: "sub --durable high --wait 0", stdout: "intercepted\n"},
		step{command: "sub --durable low --wait 0", stdout: "passed\n"},
		step{command: "pub road x --warn-no-subs --acks", status: 3, stdout: "1\n", stderr: `MQRC_NO_SUBS_MATCHED \(2550\): .*\n`},
	)
}

func TestStreamsSayHowFarTheyGot(t *testing.T) {
	runSteps(t, "DEFINE QLOCAL(Q) MAXDEPTH(2)\nALTER QMGR MAXUMSGS(3)",
		step{command: "put Q a b c --txn --acks", status: 1, stderr: `MQRC_Q_FULL \(2053\): .*\n`},
		step{command: "put Q a b c d --txn", status: 1, stderr: `MQRC_SYNCPOINT_LIMIT_REACHED \(2024\): .*; nothing was sent\n`},
		step{command: "put Q --txn"},
		step{command: "put Q --acks", stdin: "a\nb\nc\n", status: 1, stdout: "1\n2\n",
			stderr: `MQRC_Q_FULL \(2053\): line 3: .*\ngraftmq: stopped after message 3: 2 accepted, 1 failed\n`},
		step{command: "get Q", stdout: "a\nb\n"},
		step{command: "put Q --jsonl", stdin: "{\"body\":\"a\"}\noops\n{}", status: 1, stderr: `graftmq: line 2: .*\n.* 1 accepted, 0 failed\n`},
		step{command: "put Q b --txn --acks", stdout: "1\n"},
		step{command: "get Q", stdout: "a\nb\n"},
	)
}

func TestLongStreamsAndLargeBodies(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q) MAXDEPTH(100000)"})
	var numbers strings.Builder
	for n := range 10_000 {
		fmt.Fprintln(&numbers, n+1)
	}
	if got := b.CLI(numbers.String(), "put", "Q", "--acks"); got.Stdout != numbers.String() {
		t.Errorf("put: got %+.200v", got)
	}
	if got := b.CLI("", "get", "Q"); got.Stdout != numbers.String() {
		t.Errorf("get: got %+.200v", got)
	}

	path, body := filepath.Join(t.TempDir(), "body"), strings.Repeat("\xff\r\n\x00", 1<<18)
	if err := os.WriteFile(path, []byte(body), 0o600); err != nil {
		t.Fatal(err)
	}
	b.CLI("", "put", "Q", "--file", path)
	b.CLI(b.CLI("", "get", "Q", "--json").Stdout, "put", "Q", "--jsonl")
	if got := b.CLI("", "get", "Q"); got.Stdout != body+"\n" {
		t.Errorf("the file came back as %+.200v", got)
	}
}

func TestAcksComeWhileStdinIsOpenAndCtrlCEndsTheRead(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{})
	stdin, feed := io.Pipe()
	defer feed.Close()
	acks, stdout := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var stderr strings.Builder
	status := make(chan int)
	go func() {
		args := []string{"pub", "t", "--acks", "--server", b.Address("grpc")}
		status <- cli.Run(ctx, args, cli.Process{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	}()
	lines := bufio.NewScanner(acks)
	for _, want := range []string{"1", "2"} {
		fmt.Fprintln(feed, "x")
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("got %q, want %s", lines.Text(), want)
		}
	}
	interrupt()
	if got := <-status; got != 1 || stderr.String() != "graftmq: interrupted\ngraftmq: stopped after message 2: 2 accepted, 0 failed\n" {
		t.Errorf("got %d, %q", got, &stderr)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left on device") }

func TestWhatCouldNotBeWrittenStaysOnTheQueue(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q)"})
	b.CLI("", "put", "Q", "a", "b")
	var stderr strings.Builder
	status := cli.Run(t.Context(), []string{"get", "Q", "--server", b.Address("grpc")}, cli.Process{Stdout: fullDisk{}, Stderr: &stderr})
	if status != 1 || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("got %d, %q", status, &stderr)
	}
	if got := b.CLI("", "get", "Q", "--json"); strings.Count(got.Stdout, `"backout_count":0`) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestFirstServerThatServesIsUsed(t *testing.T) {
	up, down := brokertest.Start(t, brokertest.Options{}), brokertest.Start(t, brokertest.Options{})
	down.Stop()
	for _, command := range [][]string{{"pub", "t", "x"}, {"plugin", "list"}} {
		if got := down.CLI("", append(command, "--server", down.Address("grpc")+", "+up.Address("grpc"))...); got.Status != 0 {
			t.Errorf("%s: got %+v", command, got)
		}
		got := down.CLI("", command...)
		if got.Status != 1 || !strings.HasPrefix(got.Stderr, "MQRC_Q_MGR_NOT_AVAILABLE (2059): ") || !strings.Contains(got.Stderr, down.Address("grpc")) {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	var steps []step
	for command, cause := range map[string]string{
		"":                              "Usage:",
		"publish t":                     "unknown command",
		"plugin lst":                    "unknown command",
		"pub":                           "name the topic",
		"pub t x --retian":              "unknown flag",
		"pub t x --file f":              "not both",
		"pub t x --prop n:int=1.5":      `"1.5" is not a 64-bit integer`,
		"pub t x --prop n:long=1":       "unknown type",
		"pub t x --prop n":              "NAME=VALUE",
		"pub t x --prop n=1 --prop n=2": "twice",
		"pub t x --expiry 5":            "missing unit",
		"pub t x --expiry 0":            "at least 1ms",
		"put Q x --retain":              "unknown flag",
		"put Q --jsonl --file f":        "none of the others",
		"sub":                           "name the topic",
		"sub t --wschema regexp":        "topic or char",
		"get Q --count -1":              "negative",
		"get Q --correl-id=":            "is empty",
		"get Q --server localhost":      "not HOST:PORT",
		"get Q --password-file f":       "needs --user",
		"config --set name":             "KEY=VALUE",
	} {
		steps = append(steps, step{command: command, status: 2, stderr: `(?s).*` + regexp.QuoteMeta(cause) + `.*--help.*`})
	}
	runSteps(t, "", steps...)
}

func TestConfigAndVersion(t *testing.T) {
	runSteps(t, "",
		step{command: "GRAFTMQ_LOG_LEVEL=warn config --name QM2 --port-offset 5 --set storage.postgres.url=postgres://app:s3cret@db/mq",
			stdout: `(?s)KEY +VALUE +SOURCE\nname +QM2 +--name\n.*\nlog.level +warn +GRAFTMQ_LOG_LEVEL\n.*app:\*+@db/mq +--set\n.*127.0.0.1:1419 +default\n.*`},
		step{command: "config --json", stdout: `\{"key":"name","value":"QM1","source":"default"\}\n(\{.*\}\n)+`},
		step{command: "config --set plugins.mod=linked", status: 1, stderr: `graftmq: --set: unknown setting "plugins.mod"; did you mean "plugins.mode"\?\n`},
		step{command: "version", stdout: `graftmq \S+ go\S+ \w+/\w+\n`},
	)
}
