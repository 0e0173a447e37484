//go:build linux

package encrypted_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/jackc/pgx/v5"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// These are planted in a broker, and then looked for in its files.
const (
	body, consumedBody, largeBody = "the-body-7391", "the-consumed-body-7391", "the-large-body-7391"
	propertyName, propertyValue   = "the_property_7391", "the-value-7391"
	messageID, correlationID      = "the-message-id-7391", "the-correlation-id-7391"
	branch, lastLevel             = "the-branch-7391", "the-last-level-7391"
	willTopic, filter, selector   = "the-will-7391", "the-filter-7391", "the-selector-7391"
	queue, user, clientID         = "THE.QUEUE.7391", "the-user-7391", "the-client-7391"
	objectTopic, passwordHash     = "the-object-7391", "$argon2id$"
)

const password = "the-password-7391"

// markers are the words above, and the plain hashes by which some could be guessed.
var markers = []string{
	body, consumedBody, largeBody, propertyName, propertyValue, messageID, correlationID, branch, lastLevel, willTopic, filter, selector,
	queue, user, clientID, objectTopic, passwordHash,
	string(format.ClientID{Protocol: "mqtt", ID: clientID}.Key()[1:]),
	string(binary.BigEndian.AppendUint64(nil, uint64(format.HashCorrelationID([]byte(correlationID))))),
}

// audited are the markers that the audit log has by design, since it records administrators' commands.
var audited = []string{queue, user, objectTopic}

// A queue and a subscription each take more than one page for so many.
const backlog, retainedTopics = 300, 350

func retainedTopic(i int) string {
	switch topic := fmt.Sprintf("%s/%03d/%s", branch, i/7, lastLevel); i % 7 {
	case 0:
		return topic
	case 1:
		return topic + strings.Repeat("/long", 100)
	default:
		return fmt.Sprint(topic, i%7)
	}
}

func (i *instance) connectMQTT(t *testing.T, connect *paho.Connect) (_ *paho.Client, resumed bool) {
	t.Helper()
	conn, err := net.Dial("tcp", i.Address("mqtt"))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	c := paho.NewClient(paho.ClientConfig{Conn: conn, PacketTimeout: brokertest.Timeout})
	connect.ClientID, connect.Username, connect.UsernameFlag, connect.Password, connect.PasswordFlag = clientID, user, true, []byte(password), true
	connect.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}
	answer, err := c.Connect(t.Context(), connect)
	check(t, err)
	return c, answer.SessionPresent
}

// plant stores every marker.
func (i *instance) plant(t *testing.T) {
	t.Helper()
	ctx := t.Context()
	i.MQSC(fmt.Sprintf("DEFINE QLOCAL(%s) DEFPSIST(YES) MAXDEPTH(99999)\nDEFINE TOPIC(OBJECT) TOPICSTR('%s')", queue, objectTopic))
	if outcome := i.CLI(password, "user", "add", user, "--group", "mqm"); outcome.Status != 0 {
		t.Fatalf("%+v", outcome)
	}
	device, _ := i.connectMQTT(t, &paho.Connect{
		WillMessage: &paho.WillMessage{Topic: willTopic, Payload: []byte(body)}, WillProperties: &paho.WillProperties{WillDelayInterval: new(uint32(3000))},
	})
	_, err := device.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter + "/+", QoS: 1}}})
	check(t, errors.Join(err, device.Disconnect(&paho.Disconnect{})))

	c := i.Client()
	_, err = c.Subscribe(ctx, sdk.Subscription{Name: "DURABLE", Lifetime: sdk.Durable, Topic: willTopic, Selector: "kind = '" + selector + "'"}, client.ConsumerOptions{})
	check(t, err)
	send := func(queue string, m sdk.Message) {
		m.Persistent, m.Retain, m.Properties = true, queue == "", map[string]any{propertyName: propertyValue}
		check(t, c.SendAsync(ctx, sdk.Send{Queue: queue, Message: m}, nil))
	}
	send(queue, sdk.Message{Body: []byte(consumedBody)})
	for n := range backlog {
		send(queue, sdk.Message{Body: fmt.Append(nil, body, n)})
	}
	send(queue, sdk.Message{Body: bytes.Repeat([]byte(largeBody), 10_000), ID: []byte(messageID), CorrelationID: []byte(correlationID)})
	for n := range retainedTopics {
		m := sdk.Message{Topic: retainedTopic(n * 11 % retainedTopics), Body: []byte(body)}
		if n%50 == 0 {
			m.Body, m.ExpiresAt = bytes.Repeat(m.Body, 500), time.Now().Add(time.Hour)
		}
		send("", m)
	}
	check(t, c.Close(ctx))
	if got := i.CLI("", "get", queue, "--count", "1"); got.Stdout != consumedBody+"\n" {
		t.Fatalf("%+v", got)
	}
}

// putFiller puts a persistent message of that size, which is full of a marker, on a queue of its own.
func (i *instance) putFiller(t *testing.T, size int) {
	t.Helper()
	i.MQSC("DEFINE QLOCAL(FILLER) REPLACE")
	text := bytes.Repeat([]byte(consumedBody), size/len(consumedBody)+1)[:size]
	check(t, i.Client().Put(t.Context(), "FILLER", sdk.Message{Body: text, Persistent: true}))
}

func take(t *testing.T, consumer *client.Consumer, count int) (messages []*client.Delivery) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	for range count {
		delivery, err := consumer.Next(ctx)
		check(t, err)
		delivery.Ack()
		messages = append(messages, delivery)
	}
	return messages
}

// expectPlanted finds all that plant has stored, and leaves it there.
func (i *instance) expectPlanted(t *testing.T) {
	t.Helper()
	c := i.Client()
	browser, err := c.Consume(t.Context(), sdk.Source{Queue: queue, Browse: true}, client.ConsumerOptions{})
	check(t, err)
	for n, m := range take(t, browser, backlog) {
		if string(m.Body) != fmt.Sprint(body, n) || m.Properties[propertyName] != propertyValue {
			t.Fatalf("message %d has %q and %v", n, m.Body, m.Properties)
		}
	}
	browser, err = c.Consume(t.Context(), sdk.Source{Queue: queue, Browse: true, CorrelationID: []byte(correlationID)}, client.ConsumerOptions{})
	check(t, err)
	if m := take(t, browser, 1)[0]; string(m.Body) != strings.Repeat(largeBody, 10_000) {
		t.Fatalf("the correlation id finds %.40q", m.Body)
	}
	for pattern, matches := range map[string]func(n int) bool{
		branch + "/#":            func(int) bool { return true },
		"+/+/" + lastLevel + "3": func(n int) bool { return n%7 == 3 },
		branch + "/042/#":        func(n int) bool { return n/7 == 42 },
	} {
		var got, want []string
		for n := range retainedTopics {
			if matches(n) {
				want = append(want, retainedTopic(n))
			}
		}
		subscriber, err := c.Subscribe(t.Context(), sdk.Subscription{Topic: pattern}, client.ConsumerOptions{})
		check(t, err)
		for _, m := range take(t, subscriber, len(want)) {
			if bytes.HasPrefix(m.Body, []byte(body)) {
				got = append(got, m.Topic)
			}
		}
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("%s has other retained publications, or they are not in the order of their topics: %.60q", pattern, got)
		}
	}
	check(t, c.Close(t.Context()))
	device, resumed := i.connectMQTT(t, &paho.Connect{})
	check(t, device.Disconnect(&paho.Disconnect{}))
	if !resumed || !strings.Contains(i.MQSC("DISPLAY SUB(DURABLE) ALL")[0]["SELECTOR"], selector) {
		t.Fatal("the kept session or the durable subscription is gone")
	}
}

// filesIn returns every byte of every file in some folders, by path.
func filesIn(t *testing.T, dirs ...string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, dir := range dirs {
		check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files[path], err = os.ReadFile(path)
			}
			if errors.Is(err, fs.ErrNotExist) && path != dir {
				return nil // A running broker has just removed it.
			}
			return err
		}))
	}
	return files
}

// files has those of every instance, and the rows of the database's tables.
func (s *site) files() map[string][]byte {
	s.t.Helper()
	files := map[string][]byte{}
	for _, i := range s.instances {
		maps.Copy(files, filesIn(s.t, i.DataDir))
	}
	if s.database != nil {
		rows := pgtest.Query(s.database, pgx.RowTo[[]byte], `(SELECT key || value FROM graftmq.entries ORDER BY key) UNION ALL (SELECT changes FROM graftmq.commits ORDER BY sequence)`)
		files["the tables' rows"] = bytes.Join(rows, nil)
	}
	return files
}

// tableHas looks only in the table of a wal store, or of a member's copy.
func (i *instance) tableHas(word string) bool {
	return slices.ContainsFunc([]string{"wal", "raft/copy"}, func(store string) bool {
		table, _ := os.ReadFile(filepath.Join(i.DataDir, "storage", store, "table.db")) // There is one of them at most.
		return bytes.Contains(table, []byte(word))
	})
}

// databaseFiles has the files in a folder of the database server's.
func (s *site) databaseFiles(folder string) map[string][]byte {
	s.database.Exec("CHECKPOINT")
	return filesIn(s.t, filepath.Join(s.database.Server.SocketDir(), "data", folder))
}

// find returns a file that has each of the words that any has.
func find(files map[string][]byte, words []string) map[string]string {
	found := map[string]string{}
	for path, data := range files {
		for _, word := range words {
			isAudited := filepath.Base(filepath.Dir(path)) == "audit" && slices.Contains(audited, word)
			if !isAudited && bytes.Contains(data, []byte(word)) {
				found[word] = path
			}
		}
	}
	return found
}

func expectNone(t *testing.T, files map[string][]byte, words []string) {
	t.Helper()
	for word, path := range find(files, words) {
		t.Errorf("%s has %q", path, word)
	}
}

// expectAll shows that a search would find the words if they were there.
func expectAll(t *testing.T, files map[string][]byte, words []string) {
	t.Helper()
	found := find(files, words)
	for _, word := range words {
		if found[word] == "" {
			t.Errorf("no file has %q", word)
		}
	}
}

// backUp returns the path of a new backup of the running broker.
func (i *instance) backUp(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	if outcome := i.CLI("", "store", "backup", path); outcome.Status != 0 {
		t.Fatalf("%+v", outcome)
	}
	return path
}
