import { call } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { backlogColumns } from "../listing.js";
import { live } from "../live.js";
import { whole } from "../message.js";
import { input, name, note, route, table } from "../widgets.js";
import { patternColumn, subscriptionLink } from "./subscriptions.js";
import { topicTree } from "./topic-tree.js";

/** @param {Visit} visit */
export function topics({ params, signal }) {
  let topic = params.get("topic");
  let hidden = false;
  const detail = live(signal, 2000, async (signal) => {
    if (topic === null) return note("Choose a topic to see its retained publication, its subscriptions, and where each attribute comes from.");
    if (hidden) return note("You may not display this topic, only some below it.");
    return describe(topic, await call("topic", topic, signal));
  });
  const tree = topicTree(signal, topic?.split("/") ?? [], (chosen, row) => {
    [topic, hidden] = [chosen, row.hidden];
    detail.refresh();
    history.replaceState(null, "", route("topics", { topic }));
  });
  const find = input({ type: "search", "aria-label": "Find a topic", placeholder: "Find, such as prices/fruit/app", input: () => tree.find(find.value) });
  const heads = ["Topic", "Children", "Subs", "Retained"].map((title, i) => h("span", { class: i > 0 && "numeric" }, title));
  return [
    h("h1", {}, "Topics"),
    h(
      "div",
      { class: "pair wide-left" },
      h("section", { class: "card" }, h("div", { class: "toolbar" }, find), h("div", { class: "tree-head", "aria-hidden": "true" }, ...heads), tree.element),
      h("section", { class: "card", "aria-label": "Chosen topic" }, detail.element),
    ),
  ];
}

/**
 * @param {string} topic
 * @param {TopicDetail} detail
 */
function describe(topic, { object, publishers, attributes, subscribers, retained, withheld }) {
  const rows = subscribers.rows.slice(0, 10);
  const more = subscribers.total - rows.length;
  return [
    h("div", { class: "heading" }, h("h2", {}, name(topic)), h("a", { href: route("publish", { topic }) }, "Publish here")),
    note(object && `Topic object ${object} · `, `${plural(publishers, "publisher")} · ${plural(subscribers.total, "subscription")}`),
    h("div", {}, (retained || withheld) && h("h3", {}, "Retained publication"), retained && whole(retained, true), withheld && note(`It is not shown: ${withheld}`)),
    h("div", {}, rows.length > 0 && table([{ title: "Subscription", cell: subscriptionLink }, patternColumn, backlogColumns[0]], rows), more > 0 && note(`And ${plural(more, "other")}.`)),
    attributeTable(attributes),
  ];
}

/** @param {TopicAttribute[]} attributes */
export function attributeTable(attributes) {
  const source = (/** @type {TopicAttribute} */ a) =>
    h("span", { class: !a.hidden && ["", "SYSTEM.BASE.TOPIC"].includes(a.from) ? "faint" : "set" }, a.hidden ? "an object that you may not display" : a.from || "built in");
  return table([{ title: "Attribute", cell: (a) => name(a.name) }, { title: "Value", cell: (a) => name(a.value) }, { title: "Set by", cell: source }], attributes);
}
