// Subscribes to a topic with a selector, publishes three prices, and prints those that match.
//
//   node amqp/prices.js [HOST:PORT]
import rhea from "rhea";

const { hostname, port } = new URL(`amqp://${process.argv[2] ?? "127.0.0.1:5672"}`);
const connection = rhea.connect({ host: hostname, port: Number(port), reconnect: false });

const prices = [
  { fruit: "apples", cents: 120 },
  { fruit: "pears", cents: 310 },
  { fruit: "plums", cents: 95 },
];
let expected = prices.filter(({ cents }) => cents < 200).length;

const receiver = connection.open_receiver({
  source: { address: "topic://prices/#", filter: rhea.filter.selector("cents < 200") },
});

receiver.on("receiver_open", () => {
  // A sender without an address takes each message's "to".
  const sender = connection.open_sender({});
  sender.once("sendable", () => {
    for (const { fruit, cents } of prices) {
      sender.send({ to: `topic://prices/${fruit}`, durable: true, application_properties: { cents }, body: `${fruit} cost ${cents}` });
    }
  });
});

receiver.on("message", (/** @type {import("rhea").EventContext} */ { message }) => {
  console.log(message?.body);
  if (--expected === 0) {
    connection.close();
  }
});
