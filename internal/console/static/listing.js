// What the pages for queues and for subscriptions share.

import { call } from "./api.js";
import { h } from "./dom.js";
import { age, count } from "./format.js";
import { live } from "./live.js";
import { folded } from "./message.js";
import { card, facts, field, figure, form, input, note, pager, route, table, tick, tile } from "./widgets.js";

/** @import { Column } from "./widgets.js" */

/** @type {Column<Backlog>[]} */
export const backlogColumns = [
  {
    title: "Backlog",
    numeric: true,
    cell({ depth, max_depth: most }) {
      if (depth < 0) return h("span", { class: "faint" }, "not shown");
      const gauge = { max: most, value: depth, low: most * 0.8, high: most * 0.99, optimum: 0, title: `MAXDEPTH is ${count(most)}` };
      return [depth > 0 && depth >= most / 100 && most > 0 && h("meter", gauge), figure(depth)];
    },
  },
  { title: "Oldest", numeric: true, cell: (row) => row.oldest_seconds > 0 && age(row.oldest_seconds) },
  { title: "Consumers", numeric: true, cell: (row) => figure(row.consumers) },
];

/**
 * A table with a filter, a page at a time. The address keeps the query, so that Back returns to the same rows.
 * @template Row
 * @param {Visit} visit
 * @param {{page: string, hint: string, switches: Partial<Record<"deepest" | "system", string>>, columns: Column<Row>[]}} layout
 * @param {(query: ObjectsQuery, signal: AbortSignal) => Promise<Page<Row>>} fetchPage
 */
export function listing({ params, signal }, { page, hint, switches, columns }, fetchPage) {
  const go = (/** @type {number} */ offset) => {
    const ticked = boxes.filter((box) => box.checked).map((box) => [box.name, "1"]);
    params = new URLSearchParams([["filter", filter.value], ["offset", String(offset)], ...ticked]);
    history.replaceState(null, "", route(page, Object.fromEntries(params)));
    rows.refresh();
  };
  const filter = input({ type: "search", "aria-label": "Filter", placeholder: hint, value: params.get("filter") ?? "", input: () => go(0) });
  const boxes = Object.keys(switches).map((key) => input({ type: "checkbox", name: key, checked: params.has(key), change: () => go(0) }));
  const pages = pager(go);
  const rows = live(signal, 2000, async (signal) => {
    const query = { filter: filter.value, offset: Number(params.get("offset")), deepest: params.has("deepest"), system: params.has("system") };
    const found = await fetchPage(query, signal);
    pages.update({ ...found, shown: found.rows.length, more: found.offset + found.size < found.total });
    return table(columns, found.rows, query.filter ? "Nothing matches the filter." : `There are no ${page} to show.`);
  });
  const ticks = Object.values(switches).map((label, i) => tick(label, boxes[i]));
  return h("section", { class: "card" }, h("div", { class: "toolbar" }, filter, ...ticks, pages.element), rows.element);
}

/**
 * The messages on a queue, which stay there.
 * @param {AbortSignal} signal
 * @param {string} queue
 */
export function messageBrowser(signal, queue) {
  const query = { queue, selector: "", offset: 0 };
  const selector = input({ placeholder: "region = 'EU' AND total > 100" });
  const go = (/** @type {number} */ offset) => {
    query.offset = offset;
    messages.refresh();
  };
  const pages = pager(go);
  const messages = live(signal, 0, async (signal) => {
    const found = await call("browse", query, signal);
    pages.update({ ...found, offset: query.offset, shown: found.messages.length });
    if (found.messages.length > 0) return found.messages.map(folded);
    return note(query.selector ? "No message matches the selector." : "No message is waiting.");
  });
  const apply = () => {
    query.selector = selector.value;
    go(0);
  };
  const toolbar = form(apply, { class: "toolbar" }, field("Selector", selector), h("button", {}, "Browse"), pages.element);
  return card("Messages", toolbar, messages.element);
}

/**
 * Whether a name can stand in quotes in a command, and be neither generic nor the start of another command.
 * @param {string} name
 */
export const isPlain = (name) => /^[\w./%:-]+$/.test(name);

/**
 * The attributes of the object that a DISPLAY command finds.
 * @param {string} verb
 * @param {string} object its name or id
 * @param {AbortSignal} signal
 */
export async function display(verb, object, signal) {
  // The name comes from the address, which any site can link to.
  if (!isPlain(object)) throw new Error("That is not a name that a queue or subscription can have.");
  const outcome = await call("mqsc", `DISPLAY ${verb}('${object}') ALL`, signal);
  if (!outcome.objects) throw new Error(outcome.message);
  return outcome.objects[0];
}

/** @param {Field[]} attributes */
export const attributeGrid = (attributes) => h("div", { class: "columns" }, facts(attributes.filter((a) => a.value.trim() !== "")));

/** The attributes that tell how a queue or subscription is doing, in words. */
const statusNames = {
  CURDEPTH: "Backlog", MAXDEPTH: "Most it holds", IPPROCS: "Consumers", TARGET: "Alias of",
  NUMMSGS: "Delivered", FILTERED: "Filtered", SKIPPED: "Skipped", DEADLETTERED: "Dead-lettered",
};

/** @param {Field[]} attributes */
export function statusTiles(attributes) {
  const tiles = Object.entries(statusNames).flatMap(([key, label]) =>
    attributes.filter((a) => a.name === key).map(({ value }) => tile(label, /^\d+$/.test(value) ? count(Number(value)) : value)),
  );
  return h("div", { class: "tiles" }, ...tiles);
}
