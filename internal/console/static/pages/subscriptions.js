import { call } from "../api.js";
import { h } from "../dom.js";
import { briefID } from "../format.js";
import { attributeGrid, backlogColumns, display, isPlain, listing, messageBrowser, statusTiles } from "../listing.js";
import { live } from "../live.js";
import { badge, card, figure, name, route } from "../widgets.js";
import { queueLink } from "./queues.js";

/** @import { Column } from "../widgets.js" */

/** @param {{name: string, id: string}} s */
const label = (s) => (s.name.trim() ? name(s.name) : h("i", {}, `unnamed ${briefID(s.id)}`));

/**
 * It goes by name where it can, since the broker looks a name up, and searches for an id.
 * @param {{name: string, id: string}} s
 */
export const subscriptionLink = (s) => h("a", { href: route("subscriptions", isPlain(s.name) ? { name: s.name } : { id: s.id }) }, label(s));

/** @type {Column<SubscriptionRow>} */
export const patternColumn = { title: "Topic and selector", cell: (s) => [name(s.topic), s.selector && h("div", { class: "note" }, name(s.selector))] };

/** @type {Column<SubscriptionRow>[]} */
const columns = [
  { title: "Subscription", cell: (s) => [subscriptionLink(s), !s.durable && badge("non-durable"), s.paused && badge("paused", "warn")] },
  patternColumn,
  ...backlogColumns,
  { title: "Delivered", numeric: true, cell: (s) => figure(s.delivered) },
  { title: "Filtered", numeric: true, cell: (s) => figure(s.filtered) },
  { title: "Skipped", numeric: true, cell: (s) => figure(s.skipped) },
  { title: "Dead", numeric: true, cell: (s) => figure(s.dead_lettered) },
];

/** @param {Visit} visit */
export function subscriptions(visit) {
  const id = visit.params.get("id");
  const key = id ?? visit.params.get("name");
  if (key) return subscription(key, id ? " SUBID" : "", visit.signal);
  const layout = { page: "subscriptions", hint: "Filter by name or topic", switches: { deepest: "Furthest behind first" }, columns };
  return [h("h1", {}, "Subscriptions"), listing(visit, layout, (query, signal) => call("subscriptions", query, signal))];
}

/**
 * @param {string} key its name or id
 * @param {"" | " SUBID"} by
 * @param {AbortSignal} left
 */
function subscription(key, by, left) {
  const title = h("span");
  const summary = h("p", { class: "note summary" });
  const backlog = h("div");
  let managed = false;
  // SBSTATUS has a depth only for a managed queue.
  const status = live(left, 2000, async (signal) => statusTiles((await display(`SBSTATUS${by}`, key, signal)).filter((a) => managed || a.name !== "CURDEPTH")));
  const attributes = live(left, 0, async (signal) => {
    const found = await display(`SUB${by}`, key, signal);
    const value = (/** @type {string} */ key) => found.find((a) => a.name === key)?.value ?? "";
    managed = value("DESTCLAS") === "MANAGED";
    status.refresh();
    title.replaceChildren(label({ name: value("SUB"), id: value("SUBID") }));
    const selects = value("SELECTOR") ? [" where ", name(value("SELECTOR"))] : [];
    summary.replaceChildren("Takes ", name(value("TOPICSTR")), ...selects, " to ", queueLink(value("DEST")));
    backlog.replaceChildren(messageBrowser(left, value("DEST")));
    return attributeGrid(found.filter((a) => !/^0{20,}$/.test(a.value)));
  });
  const heading = h("h1", {}, h("a", { href: route("subscriptions") }, "Subscriptions"), " / ", title);
  return [heading, summary, status.element, backlog, card("Attributes", attributes.element)];
}
