// Publishes two prices over WebSocket in one transaction, and receives the larger lot.
// Usage: node prices.js [HOST:PORT]. In a browser, give brokerURL in place of webSocketFactory.
import { Client } from "@stomp/stompjs";
import WebSocket from "ws";

const address = process.argv[2] ?? "127.0.0.1:61613";

const client = new Client({
  webSocketFactory: () => new WebSocket(`ws://${address}`, ["v12.stomp"]),
  reconnectDelay: 0,
  onConnect() {
    client.subscribe("/topic/Price/#", show, { ack: "client-individual", selector: "kg > 5" });

    // ":int" makes the header a number, which the selector can compare.
    const both = client.begin();
    client.publish({ destination: "/topic/Price/Fruit/Pears", body: "0.55", headers: { "kg:int": "2", transaction: both.id } });
    client.publish({ destination: "/topic/Price/Fruit/Apples", body: "0.40", headers: { "kg:int": "12", transaction: both.id } });
    both.commit();
  },
  onStompError: (frame) => fail(frame.body),
  onWebSocketError: (event) => fail(event.message),
});
client.activate();

/** @param {import("@stomp/stompjs").IMessage} price */
function show(price) {
  console.log(price.headers.destination, price.body, price.headers.kg, "kg");
  client.watchForReceipt("acknowledged", () => client.deactivate());
  price.ack({ receipt: "acknowledged" });
}

/** @param {string} why */
function fail(why) {
  console.error(why);
  process.exit(1);
}
