import { call } from "../api.js";
import { h } from "../dom.js";
import { count, plural, visible } from "../format.js";
import { live, ongoing } from "../live.js";
import { folded } from "../message.js";
import { badge, card, field, form, input, name, note, problem, tick, verbatim } from "../widgets.js";
import { subscriptionLink } from "./subscriptions.js";
import { attributeTable } from "./topics.js";

const keptMessages = 100;

/** What has been typed and received stays while other pages are open. */
const draft = {
  kind: h("select", {}, h("option", {}, "Topic"), h("option", {}, "Queue")),
  destination: input({ required: true, placeholder: "prices/fruit/apples" }),
  body: h("textarea", { rows: 3, ...verbatim }),
  properties: h("textarea", { rows: 2, placeholder: "region=EU\ntotal:float=12.5", ...verbatim }),
  persistence: h("select", {}, ...["As the destination says", "Persistent", "Not persistent"].map((label) => h("option", {}, label))),
  retain: input({ type: "checkbox" }),
};
const subscriber = testSubscriber();

/** @param {Visit} visit */
export function publish({ params, signal }) {
  if (params.has("topic")) [draft.kind.value, draft.destination.value] = ["Topic", params.get("topic") ?? ""];
  const outcome = h("span", { role: "status" });
  const explanation = live(signal, 0, async (signal) =>
    draft.destination.value ? explain(await call("explain", request(), signal)) : note("Name a topic to see who would get the message, who would not, and why."),
  );

  async function send() {
    outcome.replaceChildren();
    try {
      const { message_id, unheard } = await call("publish", request());
      outcome.replaceChildren(note(unheard ? "Accepted, but no subscription took it: " : "Accepted: ", name(message_id)));
    } catch (error) {
      outcome.replaceChildren(problem(error));
    }
    explanation.refresh();
  }

  let typing = 0;
  const explainSoon = () => {
    clearTimeout(typing);
    typing = setTimeout(explanation.refresh, 200);
  };
  subscriber.changed = explainSoon;
  const composer = form(
    send,
    { class: "stack", input: explainSoon },
    h("div", { class: "toolbar" }, field("Send to", draft.kind), field("Destination", draft.destination)),
    field("Body", draft.body),
    field("Properties, one a line", draft.properties),
    h("div", { class: "toolbar" }, field("Persistence", draft.persistence), tick("Retain", draft.retain), h("button", { class: "primary last" }, "Publish")),
    outcome,
  );
  return [
    h("h1", {}, "Publish and subscribe"),
    h("div", { class: "pair" }, h("div", {}, card("Message", composer), subscriber.element), card("What would happen", explanation.element)),
  ];
}

/** @param {string} text */
const base64 = (text) => btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));

/** @returns {SendRequest} */
function request() {
  const toQueue = draft.kind.value === "Queue";
  const message = { body: base64(draft.body.value), persistent: draft.persistence.value === "Persistent", retain: draft.retain.checked };
  return {
    topic: toQueue ? "" : base64(draft.destination.value),
    send: { queue: toQueue ? draft.destination.value : "", explicitPersistence: draft.persistence.selectedIndex > 0, message },
    properties: draft.properties.value.split("\n").filter((line) => line.trim()).map(property),
  };
}

const propertyTypes = new Map([["string", "string"], ["int", "int64"], ["float", "float64"], ["bool", "bool"]]);

/** @param {string} line */
function property(line) {
  const [, name, typeName = "string", value] = /^([^=]+?)(?::(\w+))?\s*=(.*)$/s.exec(line) ?? [];
  const type = propertyTypes.get(typeName);
  if (!name || !type) throw new Error(`The property "${line}" is not NAME=VALUE or NAME:TYPE=VALUE, where TYPE is string, int, float or bool.`);
  return { name: base64(name.trim()), type, value: base64(value.trim()) };
}

/** @type {Record<string, "good" | "warn" | "bad">} */
const tones = { "fails-publish": "bad", delivered: "good", forwarded: "good", "dead-lettered": "warn", skipped: "warn" };

/** @param {Explanation} x */
function explain(x) {
  const rank = (/** @type {Considered} */ s) => Object.keys(tones).toReversed().indexOf(s.verdict);
  const more = Object.values(x.verdicts).reduce((sum, n) => sum + n, 0) - x.subscriptions.length;
  /** @type {(title: string, all: Considered[]) => Node} */
  const list = (title, all) => h("div", {}, all.length > 0 && h("h3", {}, title), ...all.map((s) => verdict(s, x.accepted)));
  return [
    h("div", { class: `notice ${x.accepted ? "good" : "bad"}` }, ...x.outcome.map((line) => h("div", {}, line))),
    list("Matching subscriptions", x.subscriptions.toSorted((a, b) => rank(b) - rank(a))),
    more > 0 && note(`And ${count(more)} more. In all: ${Object.entries(x.verdicts).map(([verdict, n]) => `${count(n)} ${verdict}`).join(", ")}.`),
    list("Near misses", x.near_misses),
    x.attributes.length > 0 && h("details", { class: "aside" }, h("summary", {}, "Attributes in force"), attributeTable(x.attributes)),
    x.partial && note("This shows only what you may DISPLAY."),
  ];
}

/**
 * @param {Considered} s
 * @param {boolean} accepted
 */
function verdict(s, accepted) {
  const calledOff = !accepted && ["delivered", "forwarded", "dead-lettered"].includes(s.verdict);
  const goes = s.verdict === "delivered" && s.managed ? "its managed queue" : s.queue;
  const why = [s.verdict === "filtered" && `selector: ${s.selector}`, s.detail, goes && !calledOff && `the copy goes to ${goes}${s.waits ? ` and waits: ${s.waits}` : ""}`];
  return h(
    "div",
    { class: "verdict" },
    calledOff ? badge("called off") : badge(s.verdict.replaceAll("-", " "), tones[s.verdict]),
    h("div", {}, subscriptionLink(s), " on ", name(s.topic), ...why.map((line) => line && h("div", { class: "note" }, visible(line)))),
  );
}

function testSubscriber() {
  const topic = input({ required: true, placeholder: "prices/#" });
  const selector = input({ placeholder: "optional" });
  const messages = h("div", { class: "arrivals" });
  let received = 0;
  let shown = 0;
  const begin = () => {
    received = shown = 0;
    messages.replaceChildren();
    return { topic: topic.value, selector: selector.value };
  };
  const controls = { page: "publish", start: "Subscribe", stop: "Unsubscribe", inputs: [topic, selector] };
  const subscription = ongoing("subscribe", controls, begin, ({ count: arrived, messages: some = [] }) => {
    if (arrived === 0) self.changed();
    received += arrived;
    // The list holds still for someone who is reading a message.
    const reading = messages.querySelector("[open]");
    if (!reading) {
      shown += some.length;
      messages.prepend(...some.map(folded).reverse());
      [...messages.children].slice(keptMessages).forEach((old) => old.remove());
    }
    return note(`Subscribed. ${plural(received, "message")} received`, received > shown && `, ${count(received - shown)} of them not shown`, reading ? ". Close the open message to see new ones." : ".");
  });
  const toolbar = form(() => subscription.toggle().then(() => self.changed()), { class: "toolbar" }, field("Pattern", topic), field("Selector", selector), subscription.button);
  const caution = note("It is a real subscription: what it takes does not go to a catch-all with SUBLEVEL(0).");
  const self = { element: card("Test subscription", toolbar, caution, subscription.state, messages), changed() {} };
  return self;
}
