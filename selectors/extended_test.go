package selectors_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/cel"
)

func withBody(body string) *sdk.Message {
	return &sdk.Message{
		Topic: "shop/orders", Priority: 4, Type: "Order", Body: []byte(body),
		Properties: props{"region": "EU", "qty": int64(12), "digits": "12", "a.b": int64(1), "key": []byte{1}},
	}
}

func TestJSON(t *testing.T) {
	engine := extended(t)
	m := withBody("\uFEFF\r\n" + `{"price": 10, "rate": 0.5, "whole": 3.0, "id": 9007199254740993, "huge": 18446744073709551615,
		"n\u0061me": "Zo\u00eb", "none": null, "paid": true, "a b": {"c": [1, 2]}, "copy": {"c": [1.0, 2]}, "digits": "12",
		"items": [{"price": 5}, {"price": 100.5}, {}]}` + "\r\n")
	expect(t, engine, m, "match",
		`body.items.exists(i, i.price > 100) && props.region == "EU"`,
		`body.price == 10.0 && body.whole == 3 && body.rate < 1 && body.price > 9.5 && body.whole in [2, 3]`,
		`body.price * body.rate == 5 && body.price * 2 * 1.5 == 30 && body.rate + 1 == 1.5 && body.price / 4 == 2`,
		`int(body.rate * 4) == 2 && size(body.items) * 0.5 > 1 && body.price % 3 == 1 && -body.price < 0`,
		`body.id == 9007199254740993 && body.id != 9007199254740992 && body.huge == 18446744073709551615u`,
		`body.name == "Zoë" && body.name.lowerAscii().startsWith("zo") && body.name + "!" == "Zoë!"`,
		`body.none == null && has(body.none) && !has(body.gone) && "paid" in body`, `body.paid`,
		`body["a b"].c[1] == 2 && body["a b"] == body.copy && 2 in body.copy.c`,
		`body.items.filter(i, has(i.price)).map(i, i.price) == [5, 100.5]`, `body.map(k, k)[0] == "a b"`,
		`body.gone > 1 || body.price > 1`, `(body.paid ? body.name : topic).matches("^Z")`,
		`topic.split("/")[1] == "orders" && msg.priority == 4 && msg.type == "Order" && !has(msg.user)`,
		`props["a.b"] == 1 && props.key == b"\x01" && int(props.digits) == props.qty && props.exists(k, k == "qty")`,
		`body.name > "A"`, "\uFEFFbody.price == 10 // why\r\n\t&& body.paid\r\n",
		`body.price > 5 AND region = "EU"`, `Root.JSON.Data.price BETWEEN 1 AND 10`, `Root.MQRFH2.usr.region="EU"`,
		`body.none IS NULL AND body.gone.deeper IS NULL AND body.items IS NOT NULL AND body.paid`,
		`props.a.b > 0`, `msg.type = 'Order' AND props.qty = 12`, `body.id = 9007199254740993 AND body.name LIKE '%o_'`)
	expect(t, engine, m, "nomatch",
		`body.gone > 1`, `!(body.gone > 1)`, `body.gone != 1`, `body.price.deeper == 1`, `body.name > 1`, `body.price`,
		`body.digits == 12`, `props.digits > 1`, `body.items[7].price > 0`, `body.price / 0 == 1`, `body.id == 9007199254740992`,
		`body.items.all(i, i.price > 1)`, `body.copy == body.items`, `Root.XMLNSC.price = 10`, `NOT (body.gone = 1)`,
		`body.items = body.items`)
}

func TestXML(t *testing.T) {
	engine := extended(t)
	m := withBody(`<?xml version="1.0"?><!-- note -->
		<o:Order xmlns:o="urn:orders" id="007">
			<Total unit="EUR">12.50</Total><Limit> 9 </Limit><Paid>true</Paid><Note><![CDATA[a<b]]> &amp; c</Note>
			<Item><Price>5</Price></Item><Item><Price>200</Price></Item><Gift><Price>1</Price></Gift><Tag>x</Tag>
		</o:Order>`)
	expect(t, engine, m, "match",
		`Root.XMLNSC.Order.Total > 10`, `Root.XMLNSC.Order.Total = 12.5 AND Root.XMLNSC.Order.Total.unit = "EUR"`,
		`body.Order.id = '007' AND body.Order.id = 7 AND body.Order.Paid AND body.Order.Limit * 2 = 18`,
		`body.Order.Total > 10 && 10 < body.Order.Total && body.Order.Total > body.Order.Limit`,
		`body.Order.id == "007" && body.Order.id == 7 && body.Order.id in [7, 8] && body.Order.Paid == true`,
		`body.Order.Total * 2 == 25 && body.Order.Total.startsWith("12.") && body.Order.Total.contains(".5")`,
		`body.Order.Note == "a<b & c" && body.Order.Total["#text"] == "12.50" && !has(body.Order.o)`,
		`body.Order.Item.exists(i, i.Price > 100) && body.Order.Gift.exists(i, i.Price == 1) && "x" in body.Order.Tag`,
		`body.Order.Item[0].Price == 5`)
	expect(t, engine, m, "nomatch",
		`Root.JSON.Data.Order.Total > 10`, `body.Order.id == "7"`, `body.Order.Note > 1`, `props.digits == 12`,
		`body.Order.Tag == "x" && props.digits > 1`, `body.Order.Item.Price = 5`)
	expect(t, engine, withBody("<?xml version='1.0' encoding='ISO-8859-1'?><a>Z\xfcrich</a>"), "match", `body.a == "Zürich"`)
}

func TestOtherBodiesAreText(t *testing.T) {
	engine := extended(t)
	laughs := `<!DOCTYPE a [<!ENTITY e0 "ha">`
	for i := range 30 {
		laughs += fmt.Sprintf(`<!ENTITY e%d "&e%d;&e%[2]d;">`, i+1, i)
	}
	for _, body := range []string{
		"", "plain words", "\xff\x00", `{"a": 1`, `{"a": 1} x`, `<a>1`, `<a>1</a><a>1</a>`, `<a>1</a>x`, `<!-- -->`,
		laughs + `]><a>&e30;</a>`,
		`<!DOCTYPE a [<!ENTITY e SYSTEM "testdata/README.md">]><a>&e;</a>`,
		strings.Repeat("[", 1<<20),
		strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 101),
		strings.Repeat("<a>", 101) + strings.Repeat("</a>", 101),
	} {
		expect(t, engine, withBody(body), "match", `type(body) == string`, `body.a IS NULL`)
		expect(t, engine, withBody(body), "nomatch", `body.a == 1`, `body.a != 1`, `Root.XMLNSC.a = 1`)
	}
	for _, body := range []string{
		strings.Repeat(`{"a":`, 100) + `"[[\"[["` + strings.Repeat("}", 100),
		strings.Repeat("<a>", 100) + strings.Repeat("</a>", 100),
	} {
		expect(t, engine, withBody(body), "match", `has(body.a.a)`)
	}
	expect(t, engine, withBody("disk full"), "match", `body.contains("full")`, `body == "disk full"`)
	expect(t, engine, withBody("21.5\n"), "match", `body > 20`)
}

func TestCostLimit(t *testing.T) {
	m := withBody(`{"s": "` + strings.Repeat("x", 10_000) + `", "items": [` + strings.Repeat("1,", 1999) + `1]}`)
	doubling := func(start, step string) string { return start + strings.Repeat(".map(a, "+step+")", 40) }
	expect(t, extended(t), m, "match", `body.items.all(a, a == 1)`, `size(body.items.map(a, a + 1)) == 2000`)
	expect(t, extended(t), m, "fails",
		`body.items.all(a, body.items.all(b, a == b))`,
		`body.items.all(a, body == body)`,
		`body.items.exists(a, body.s.contains("y"))`,
		`body.items.all(a, "`+strings.Repeat("x", 9000)+`".size() > 0)`,
		`body.s.matches("(x{1,40}){1,25}y")`,
		`size(`+doubling("[body.s]", "a + a")+`[0]) > 0`,
		`0 in `+doubling("[body.items]", "a + a")+`[0]`,
		doubling("[1]", "[a, a]")+".all(a, a == a)")

	strict := start(t, cel.New, sdk.Settings{"cost_limit": "1"})
	expect(t, strict, m, "match",
		`body.s != "y" && body.s.startsWith("xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx") && props.qty * 2 + 1 in [1, 25]`,
		`body.s LIKE 'x%' AND region LIKE '%E%'`)
	expect(t, strict, m, "fails", `body.s.contains("x")`, `body.s LIKE '%x%'`, `body.items.all(a, a == 1) && props.region == "EU"`)
	expect(t, strict, m, "nomatch", `body.items.all(a, a == 1) && props.region == "US"`)
}

func TestBodyOverTheLimit(t *testing.T) {
	engine, m := start(t, cel.New, sdk.Settings{"max_body_bytes": "8"}), withBody(`{"a": 100}`)
	expect(t, engine, m, "fails", `body.a == 100`, `has(body.a)`, `body.a IS NULL`, `body.a = 1 AND region = 'EU'`)
	expect(t, engine, m, "nomatch", `body.a == 100 && props.region == "US"`, `body.a = 100 AND region = 'US'`, `gone = 1`)
	expect(t, engine, m, "match", `props.region == "EU"`, `body.a = 1 OR region = 'EU'`)
	expect(t, engine, withBody(`{"a": 1}`), "match", `body.a == 1`)
}

func TestNeedsBody(t *testing.T) {
	engine := extended(t)
	for text, want := range map[string]bool{
		`body.a > 1`: true, `[1].exists(i, i == body)`: true, `Root.XMLNSC.a = 1`: true, `a = 1 OR body.a IS NULL`: true,
		`props.body == "body"`: false, `body = 1`: false, `topic == "a"`: false,
	} {
		if got := compile(t, engine, text).NeedsBody(); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
	if compile(t, standard(t), `body.a > 1`).NeedsBody() {
		t.Error("a standard selector needs the body")
	}
}

func TestBodyIsParsedOnceForAllFilters(t *testing.T) {
	engine, body := extended(t), "<a>"+strings.Repeat("<b>1</b>", 2000)+"<c>1</c></a>"
	allocations := func(filters int) float64 {
		set := engine.(sdk.Indexer).NewSet()
		for i := range filters {
			set.Add(sdk.FilterID(i), compile(t, engine, fmt.Sprintf("body.a.c != %d", i)))
		}
		return testing.AllocsPerRun(3, func() { set.Match(withBody(body), new(sdk.Verdict)) })
	}
	if one, many := allocations(1), allocations(50); many > 1.5*one {
		t.Errorf("one filter takes %v allocations, and fifty take %v", one, many)
	}
}

func TestParsedBodyIsNotUsedForAnother(t *testing.T) {
	engine, m := extended(t), withBody(`{"a": 1}`)
	expect(t, engine, m, "match", `body.a == 1`)
	m.Body = []byte(`{"a": 2}`)
	expect(t, engine, m, "match", `body.a == 2`)
}
