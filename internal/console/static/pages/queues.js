import { call } from "../api.js";
import { h, show } from "../dom.js";
import { clock } from "../format.js";
import { attributeGrid, backlogColumns, display, listing, messageBrowser, statusTiles } from "../listing.js";
import { live } from "../live.js";
import { badge, card, figure, name, route } from "../widgets.js";

/** @import { Column } from "../widgets.js" */

/** @param {string} queue */
export const queueLink = (queue) => h("a", { href: route("queues", { name: queue }) }, name(queue));

/** @type {Column<QueueRow>[]} */
const columns = [
  {
    title: "Queue",
    cell: (q) => [
      queueLink(q.name),
      q.type !== "QLOCAL" && badge(q.type.slice(1).toLowerCase() + (q.target ? ` of ${q.target}` : "")),
      q.put_disabled && badge("PUT disabled", "warn"),
      q.get_disabled && badge("GET disabled", "warn"),
    ],
  },
  ...[...backlogColumns, { title: "Unsettled", numeric: true, cell: (/** @type {QueueRow} */ q) => figure(q.unsettled) }].map((column) => ({
    ...column,
    cell: (/** @type {QueueRow} */ q) => q.type === "QLOCAL" && column.cell(q),
  })),
  { title: "Last put", numeric: true, cell: (q) => q.last_put && clock(q.last_put) },
];

/** @param {Visit} visit */
export function queues(visit) {
  const queue = visit.params.get("name");
  if (queue) {
    const attributes = h("div");
    const status = live(visit.signal, 2000, async (signal) => {
      const found = await display("QUEUE", queue, signal);
      show(attributes, attributeGrid(found));
      return statusTiles(found);
    });
    return [
      h("h1", {}, h("a", { href: route("queues") }, "Queues"), " / ", name(queue)),
      status.element,
      messageBrowser(visit.signal, queue),
      card("Attributes", attributes),
    ];
  }
  const layout = { page: "queues", hint: "Filter by name", switches: { deepest: "Deepest first", system: "System queues" }, columns };
  return [h("h1", {}, "Queues"), listing(visit, layout, (query, signal) => call("queues", query, signal))];
}
