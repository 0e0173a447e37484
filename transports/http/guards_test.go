package rest_test

import (
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/transporttest"
	rest "github.com/graftmq/graftmq/transports/http"
	"github.com/graftmq/graftmq/transports/internal/tlstest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	const topic, head = "/ibmmq/rest/v3/messaging/qmgr/transporttest/topic/fruit/", " HTTP/1.1\r\nHost: localhost\r\n" + csrf + ": x\r\n"
	transporttest.Run(t, rest.New, nil, []transporttest.Sample{
		{Send: "POST " + topic + "message" + head + "Content-Length: 5\r\n\r\napple", Topic: "fruit", Body: "apple", Confirmation: "201 Created"},
		{Send: "GET " + topic + "events" + head + "\r\n", Subscribes: true, Topic: "fruit", Body: "apple"},
	})
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(SHUT) PUT(DISABLED) GET(DISABLED)\nDEFINE QLOCAL(FULL) MAXDEPTH(0)"})
	for _, c := range []struct {
		status           int
		reason           sdk.Reason
		id, method, path string
	}{
		{404, 2058, "MQWB0009E", "GET", strings.Replace(orders, "QM1", "qm1", 1)},
		{404, 2085, "MQWB0303E", "POST", v3 + "/queue/orders/message"},
		{404, 2085, "MQWB0303E", "GET", strings.Replace(orders, "v3", "v4", 1)},
		{405, 2046, "MQWB0303E", "PUT", orders},
		{405, 2051, "MQWB0303E", "POST", v3 + "/queue/SHUT/message"},
		{405, 2016, "MQWB0303E", "DELETE", v3 + "/queue/SHUT/message"},
		{503, 2053, "MQWB0303E", "POST", v3 + "/queue/FULL/message"},
		{400, 2046, "MQWB0303E", "DELETE", orders + "?wait=-1"},
		{400, 2046, "MQWB0303E", "DELETE", orders + "?wait=1&wait=2"},
		{400, 2046, "MQWB0303E", "DELETE", orders + "?correlationID=a"},
		{400, 2046, "MQWB0303E", "DELETE", orders + "?correlationId="},
		{400, 2046, "MQWB0303E", "DELETE", orders + "?correlationId=%zz"},
		{400, 2046, "MQWB0303E", "DELETE", v2 + "/queue/ORDERS/message?correlationId=text"},
		{400, 2459, "MQWB0303E", "GET", v3 + "/topic/a/events?selector=%3E"},
		{400, 2425, "MQWB0303E", "POST", v3 + "/topic/%FF/message"},
	} {
		equal(t, c.path, r.refused(c.status, c.reason, c.method, c.path, "").MsgID, c.id)
	}
	for _, header := range []string{
		"ibm-mq-md-expiry: -1", "ibm-mq-md-priority: 10", "ibm-mq-md-persistence: yes", "ibm-mq-md-replyTo: a@b@c",
		"ibm-mq-md-correlationId: ID:xy", "ibm-mq-md-correlationId: " + strings.Repeat("a", 257), "ibm-mq-usr: a;128;byte",
		"ibm-mq-usr: a;1", `ibm-mq-usr: a;"1;string`, "ibm-mq-usr: a;1;int", "ibm-mq-usr: a;1;long,a;2;long",
		"graftmq-properties: a:int=x", "graftmq-retain: 1", "graftmq-publevel: 10", "graftmq-type: %",
	} {
		name, _, _ := strings.Cut(header, ":")
		if got := r.refused(http.StatusBadRequest, sdk.ReasonHeaderError, http.MethodPost, orders, "", header); !strings.Contains(got.Message, name) {
			t.Errorf("%q does not name %s", got.Message, name)
		}
	}
	r.expect(http.StatusUnsupportedMediaType, http.MethodPost, orders, "", "Content-Encoding: gzip")
	r.expect(http.StatusNoContent, http.MethodGet, orders, "")
}

func TestTextThatIsNotUTF8IsRefusedInBothModes(t *testing.T) {
	t.Parallel()
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		r := start(t, brokertest.Options{Mode: mode})
		bystander := r.open(v3 + "/topic/a/events")
		for _, c := range [][3]string{
			{"POST", v3 + "/topic/%FF/message", "Accept: */*"}, {"POST", v3 + "/queue/%FF/message", "Accept: */*"},
			{"GET", v3 + "/subscription/%FF/events", "Accept: */*"}, {"GET", orders + "?selector=%FF", "Accept: */*"},
			{"POST", orders, "Content-Type: \xff"}, {"POST", orders, "graftmq-properties: a=%FF"},
		} {
			if got := must(r.try(r.request(t.Context(), c[0], c[1], "", c[2]))); got.status/100 != 4 {
				t.Errorf("%q: %d %s", c, got.status, got.body)
			}
		}
		r.post(v3+"/topic/a/message", "fine", "User-Agent: \xff")
		bystander.expect("fine")
	})
}

func TestPagesFromElsewhere(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{Settings: []string{"transports.http.allowed_origins=https://shop.example"}})
	r.post(orders, "kept")
	for _, request := range [][2]string{
		{"POST", orders}, {"DELETE", orders}, {"POST", mqscPath}, {"GET", durable}, {"GET", v3 + "/topic/a/events?sublevel=9"},
	} {
		equal(t, "id", r.refused(http.StatusBadRequest, sdk.ReasonOptionsError, request[0], request[1], "", "-"+csrf).MsgID, "MQWB0100E")
	}
	for _, path := range []string{orders, v3 + "/topic/a/events"} {
		r.expect(http.StatusForbidden, http.MethodGet, path, "", "-"+csrf, "Sec-Fetch-Site: cross-site")
	}
	r.expect(http.StatusForbidden, http.MethodPost, mqscPath, `{"type":"runCommand","parameters":{"command":"CLEAR QLOCAL(ORDERS)"}}`, "Origin: http://127.0.0.1:3000")
	for _, header := range []string{"Host: elsewhere.example", "Origin: https://elsewhere.example", "Origin: null", "Origin: http://localhost:3000"} {
		for _, method := range []string{http.MethodDelete, http.MethodOptions} {
			equal(t, "shared with", r.expect(http.StatusForbidden, method, orders, "", header).header.Get("Access-Control-Allow-Origin"), "")
		}
	}

	const shop = "Origin: https://shop.example"
	equal(t, "methods", r.expect(http.StatusNoContent, http.MethodOptions, orders, "", shop, "-"+csrf).header.Get("Access-Control-Allow-Methods"), "POST, GET, DELETE")
	got := r.expect(http.StatusOK, http.MethodGet, orders, "", shop, "-"+csrf)
	equal(t, "the page gets", got.header.Get("Access-Control-Allow-Origin")+" "+got.body, "https://shop.example kept")
	r.open(durable, shop, "-"+csrf)
}

func basic(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func (r *rig) addUser(name string, flags ...string) {
	r.t.Helper()
	if added := r.CLI("pass:word\n", append([]string{"user", "add", name}, flags...)...); added.Status != 0 {
		r.t.Fatal(added.Stderr)
	}
	r.MQSC(strings.ReplaceAll(`SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('U?') AUTHADD(CONNECT)
SET AUTHREC PROFILE(ORDERS) OBJTYPE(QUEUE) PRINCIPAL('U?') AUTHADD(PUT,BROWSE)
SET AUTHREC PROFILE(SYSTEM.BASE.TOPIC) OBJTYPE(TOPIC) PRINCIPAL('U?') AUTHADD(SUB)`, "U?", name))
}

func TestLoginsAndRights(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{Mode: brokertest.Process})
	r.addUser("ann")
	r.addUser("bob")
	ann, bob := basic("ann", "pass:word"), basic("bob", "pass:word")

	r.post(orders, "", ann)
	equal(t, "sender", r.expect(http.StatusOK, http.MethodGet, orders, "", ann).header.Get("graftmq-user"), "ann")
	equal(t, "id", r.refused(http.StatusForbidden, sdk.ReasonNotAuthorized, http.MethodDelete, orders, "", ann).MsgID, "MQWB0103E")
	equal(t, "a command", r.command(`{"type":"runCommand","parameters":{"command":"DEFINE QLOCAL(Q)"}}`, ann).CommandResponse[0].ReasonCode, 2035)
	equal(t, "before the body", statusOn(t, r.dial(http.MethodPost, v3+"/topic/a/message", ann, "Content-Length: 1000000")), http.StatusForbidden)

	anns := r.open(durable, ann)
	r.refused(http.StatusForbidden, sdk.ReasonIdentityMismatch, http.MethodGet, durable, "", bob)
	r.refused(http.StatusForbidden, sdk.ReasonIdentityMismatch, http.MethodDelete, v3+"/subscription/till", "", bob)
	equal(t, "the operator's publication", r.CLI("", "pub", "fruit/apples", "undisturbed").Status, 0)
	anns.expect("undisturbed")

	r.refused(http.StatusUnauthorized, sdk.ReasonNotAuthorized, http.MethodGet, orders, "", "Authorization: Digest x")
	r.refused(http.StatusUnauthorized, sdk.ReasonNotAuthorized, http.MethodGet, orders, "", basic("ann", "wrong"))
	equal(t, "a login that is not UTF-8", must(r.try(r.request(t.Context(), http.MethodPost, orders, "", basic("\xff", "\xff")))).status/100, 4)
	got := r.expect(http.StatusUnauthorized, http.MethodGet, orders, "")
	equal(t, "challenge", got.header.Get("WWW-Authenticate")[:6]+parseError(t, got.body).MsgID, "Basic MQWB0104E")
}

func TestACertificateLogsIn(t *testing.T) {
	t.Parallel()
	server, till := tlstest.New(t, "broker"), tlstest.New(t, "till")
	r := start(t, brokertest.Options{Mode: brokertest.Process, Settings: []string{
		"transports.http.tls.cert=" + server.CertFile, "transports.http.tls.key=" + server.KeyFile, "transports.http.tls.client_ca=" + till.CertFile,
	}})
	r.base = "https://" + r.Address("http")
	r.client.Transport = &http.Transport{TLSClientConfig: server.Client()}
	if got, err := r.try(r.request(t.Context(), http.MethodGet, orders, "")); err == nil {
		t.Errorf("a client with no certificate got %d", got.status)
	}
	r.client.Transport = &http.Transport{TLSClientConfig: server.Client(till)}
	r.addUser("bob")
	r.expect(http.StatusUnauthorized, http.MethodPost, orders, "")
	r.addUser("ann", "--cert-name", "till")
	r.post(orders, "")
	equal(t, "sender", r.takeNatively().User, "ann")
	r.expect(http.StatusForbidden, http.MethodDelete, orders, "")
}

func TestLongAndBrokenBodies(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{MQSC: "ALTER QMGR MAXMSGL(32768)", Settings: []string{"transports.http.stall_timeout=10m"}})
	for _, length := range []string{"32769", "9000000000000"} {
		equal(t, "with no body sent", statusOn(t, r.dial(http.MethodPost, orders, "Content-Length: "+length)), http.StatusRequestEntityTooLarge)
	}
	equal(t, "when asked first", statusOn(t, r.dial(http.MethodPost, orders, "Content-Length: 32769", "Expect: 100-continue")), http.StatusRequestEntityTooLarge)

	chunked := r.dial(http.MethodPost, orders, "Transfer-Encoding: chunked")
	must(io.WriteString(chunked, "8001\r\n"+strings.Repeat("x", 0x8001)+"\r\n0\r\n\r\n"))
	equal(t, "in chunks", statusOn(t, chunked), http.StatusRequestEntityTooLarge)

	cut := r.dial(http.MethodPost, orders, "Content-Length: 10")
	must(io.WriteString(cut, "half"))
	equal(t, "closing", cut.CloseWrite(), nil)
	equal(t, "cut short", statusOn(t, cut), http.StatusBadRequest)

	r.expect(http.StatusNoContent, http.MethodGet, orders, "")
	r.post(orders, strings.Repeat("x", 32768))
}

func TestSlowClientsTimeOut(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{Settings: []string{"transports.http.stall_timeout=1s"}})
	stalled := r.dial(http.MethodGet, durable)
	must(stalled.Read(make([]byte, 1)))
	for range 5 {
		r.put(sdk.Send{Message: sdk.Message{Topic: "fruit", Body: []byte(strings.Repeat("x", 3<<20))}})
	}
	// The blank line that ends a head never comes.
	unfinished := r.connect()
	must(io.WriteString(unfinished, "GET / HTTP/1.1\r\n"))

	dribbled := r.dial(http.MethodPost, orders, "Content-Length: 1000000")
	go func() {
		for err := error(nil); err == nil; time.Sleep(50 * time.Millisecond) {
			_, err = io.WriteString(dribbled, "x")
		}
	}()
	equal(t, "a dribbled body", statusOn(t, dribbled), http.StatusRequestTimeout)
	if _, err := io.ReadAll(unfinished); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("an unfinished head keeps its connection")
	}
	r.awaitDetached()
	r.await("DISPLAY SBSTATUS('till')", "CURDEPTH", "5")
	r.expect(http.StatusNoContent, http.MethodGet, orders, "")
}
