import { all, call } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { age, bytes, count, roughly } from "../format.js";
import { backlogColumns } from "../listing.js";
import { live } from "../live.js";
import { card, route, table, tile } from "../widgets.js";
import { doctorsNotice } from "./doctor.js";
import { queueLink } from "./queues.js";
import { subscriptionLink } from "./subscriptions.js";

const deepestShown = 5;

/** @param {Visit} visit */
export function overview({ signal, session }) {
  const figures = live(signal, 1000, async (signal) => {
    const [state, plugins] = await Promise.all([call("overview", null, signal), all("plugins", null, signal)]);
    const down = plugins.filter((p) => p.state === "restarting" || p.state === "missing");
    return [
      state.store_full && h("p", { class: "notice bad" }, "The store is full, so persistent messages are refused."),
      ...down.map((p) => h("p", { class: "notice bad" }, h("a", { href: route("plugins") }, `The ${p.kind} plugin ${p.name} is ${p.state}.`))),
      tiles(state),
      charts(state.samples ?? []),
    ];
  });
  /** @type {<Row extends Backlog>(page: Page<Row>) => Row[]} */
  const waiting = (page) => page.rows.filter((row) => row.depth > 0).slice(0, deepestShown);
  const backlogs = live(signal, 3000, async (signal) => {
    const queues = waiting(await call("queues", { deepest: true }, signal));
    const subscriptions = waiting(await call("subscriptions", { deepest: true }, signal));
    return h(
      "div",
      { class: "pair" },
      card("Deepest queues", table([{ title: "Queue", cell: (q) => queueLink(q.name) }, ...backlogColumns], queues, "Every queue is empty.")),
      card("Subscriptions furthest behind", table([{ title: "Subscription", cell: subscriptionLink }, ...backlogColumns], subscriptions, "None is behind.")),
    );
  });
  return [h("h1", {}, "Overview"), ...(session.admin ? [doctorsNotice(signal)] : []), figures.element, backlogs.element];
}

/** @param {Overview} state */
function tiles(state) {
  return h(
    "div",
    { class: "tiles" },
    tile("Connections", count(state.connections)),
    tile("Topics", count(state.topics), "topics"),
    tile("Subscriptions", count(state.subscriptions), "subscriptions"),
    tile("Retained", count(state.retained)),
    state.dead_letters !== null && tile("Dead letters", count(state.dead_letters), "dead-letters", state.dead_letters > 0),
    tile("Running for", age((Date.now() - Date.parse(state.started)) / 1000)),
  );
}

/** @param {Sample[]} samples */
function charts(samples) {
  /** @type {(name: string, tone: string, counter: Counter) => import("../chart.js").Series} */
  const rate = (name, tone, counter) => ({
    name,
    tone,
    // A counter starts again from zero when the broker reloads.
    points: samples.slice(1).map((s, i) => [s.time, Math.max(0, (1000 * (s[counter] - samples[i][counter])) / Math.max(1, s.time - samples[i].time))]),
  });
  const problems = [rate("Refused", "red", "refused"), rate("Dead-lettered", "amber", "dead_lettered"), rate("Skipped", "violet", "skipped"), rate("Expired", "blue", "expired")];
  return h(
    "div",
    { class: "pair" },
    chart("Messages a second", [rate("Sent", "green", "sent"), rate("Delivered", "blue", "delivered")], roughly),
    chart("Problems a second", problems, roughly),
    chart("Bytes a second", [rate("Sent", "green", "sent_bytes")], bytes, 1024),
    chart("Memory", [{ name: "Held by messages", tone: "violet", points: samples.map((s) => [s.time, s.memory_bytes]) }], bytes, 1024),
  );
}
