// Subscribes durably with a selector, publishes two prices, and receives the larger lot.
// Usage: node prices.js [HOST:PORT]. A browser has EventSource built in, and needs no token for it.
import { once } from "node:events";
import { EventSource } from "eventsource";

const api = `http://${process.argv[2] ?? "127.0.0.1:9080"}/ibmmq/rest/v3/messaging/qmgr/QM1`;
const token = { "ibm-mq-rest-csrf-token": "any" };

// EventSource reconnects by itself with Last-Event-ID, which acknowledges what it has received.
const query = new URLSearchParams({ subscription: "large-lots", selector: "kg > 5" });
const prices = new EventSource(`${api}/topic/Price/%23/events?${query}`, {
  fetch: (url, init) => fetch(url, { ...init, headers: { ...init.headers, ...token } }),
});
await once(prices, "open");
const received = once(prices, "message");

await call("POST", "/topic/Price/Fruit/Pears/message", { "ibm-mq-usr": "kg;2;integer" }, "0.55");
await call("POST", "/topic/Price/Fruit/Apples/message", { "ibm-mq-usr": "kg;12;integer" }, "0.40");

const [event] = await received;
/** @type {{topic: string, body: string, properties: Record<string, string>}} */
const price = JSON.parse(event.data);
console.log(price.topic, price.body, price.properties["kg:int"], "kg");

prices.close();
await call("DELETE", "/subscription/large-lots");

/**
 * @param {string} method
 * @param {string} path
 * @param {Record<string, string>} [headers]
 * @param {string} [body]
 */
async function call(method, path, headers, body) {
  const response = await fetch(api + path, { method, body, headers: { ...token, ...headers } });
  if (!response.ok) throw new Error(await response.text());
}
