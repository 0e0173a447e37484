import { all, call } from "../api.js";
import { h } from "../dom.js";
import { briefID, clock, count, plural, visible } from "../format.js";
import { messageBrowser } from "../listing.js";
import { live } from "../live.js";
import { card, confirmed, field, form, input, name, note, problem, table } from "../widgets.js";
import { queueLink } from "./queues.js";

/** @import { Column } from "../widgets.js" */

/** @param {Visit} visit */
export function deadLetters({ signal: left }) {
  const chosen = input({ placeholder: "The broker's DEADQ, or a backout queue" });
  const outcome = h("div", { role: "status", tabindex: -1 });
  const messages = h("div");
  const causes = live(left, 0, async (signal) => {
    messages.replaceChildren();
    const { queue, causes, more } = await call("dead-letters", chosen.value.trim(), signal);
    chosen.value = queue;
    if (causes.length > 0) messages.replaceChildren(messageBrowser(left, queue));
    return [table(columns(queue), causes, "There are no dead letters."), more > 0 && note(`${plural(more, "smaller group")} not shown.`)];
  });

  /**
   * @param {string} queue
   * @param {Cause} cause
   */
  async function replay(queue, { reason, reason_name, queue: destination, subscription }) {
    const whose = subscription ? ` from subscription ${visible(subscription)}` : "";
    if (!(await confirmed(`Send the dead letters${whose} with reason ${reason_name} on to ${destination}?`, "Replay"))) return;
    try {
      const replays = await all("replay", { queue, reason, destination, subscription });
      outcome.replaceChildren(...(replays.length > 0 ? replays.map(describe) : [note("None was left to replay.")]));
    } catch (error) {
      outcome.replaceChildren(problem(error));
    }
    outcome.focus();
    causes.refresh();
  }

  /** @type {(queue: string) => Column<Cause>[]} */
  const columns = (queue) => [
    { title: "Count", numeric: true, cell: (c) => count(c.count) },
    { title: "Reason", cell: (c) => (c.reason ? [`${c.reason_name} (${c.reason})`, h("div", { class: "note" }, c.meaning)] : "Put here like any message") },
    { title: "Bound for", cell: (c) => [c.queue && queueLink(c.queue), c.subscription && h("div", { class: "note whose" }, "subscription ", name(briefID(c.subscription)))] },
    { title: "Oldest", numeric: true, cell: (c) => clock(c.oldest) },
    { title: "Newest", numeric: true, cell: (c) => clock(c.newest) },
    {
      title: "Action",
      numeric: true,
      // The label has all that the click acts on, since a button that looks the same outlives a refresh.
      cell: (c) => c.reason !== 0 && h("button", {
        "aria-label": `Replay ${c.reason_name} from ${queue} to ${c.queue} ${c.subscription ?? ""}`, click: () => replay(queue, c),
      }, "Replay"),
    },
  ];

  const toolbar = form(causes.refresh, { class: "toolbar" }, field("Queue", chosen), h("button", {}, "Refresh"));
  return [h("h1", {}, "Dead letters"), card("By cause", toolbar, outcome, causes.element), messages];
}

/** @param {Replay} r */
function describe(r) {
  const letters = plural(r.count, "dead letter");
  return r.refusal
    ? h("p", { class: "notice bad" }, `${letters} for ${r.queue} stayed. ${r.refusal}`)
    : h("p", { class: "notice good" }, `${letters} went to ${r.queue}.`);
}
