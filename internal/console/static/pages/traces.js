import { call } from "../api.js";
import { h } from "../dom.js";
import { briefID, clock, count, duration, visible } from "../format.js";
import { live, ongoing } from "../live.js";
import { badge, card, facts, field, form, input, name, note, route, table } from "../widgets.js";

/** @import { Column } from "../widgets.js" */

const topic = input({ value: "#", placeholder: "prices/#" });
const queue = input({ placeholder: "optional: a name, or *" });
const watch = ongoing(
  "watch",
  { page: "traces", start: "Start tracing", stop: "Stop tracing", inputs: [topic, queue] },
  () => ({ topic: topic.value, queue: queue.value }),
  () => note("Tracing up to ten messages a second, until you stop it or close this tab."),
);

/** @type {Column<TraceRow>[]} */
const columns = [
  { title: "Started", cell: (t) => clock(t.start) },
  { title: "Trace", cell: (t) => [h("a", { href: route("traces", { id: t.id }) }, name(t.name)), t.failed && badge("failed", "bad")] },
  { title: "Spans", numeric: true, cell: (t) => count(t.spans) },
  { title: "Took", numeric: true, cell: (t) => duration(t.duration_ns) },
];

/** @param {Visit} visit */
export function traces({ params, signal }) {
  const id = params.get("id");
  if (id) {
    const trace = live(signal, 0, async (signal) => waterfall((await call("trace", id, signal)).spans));
    return [h("h1", {}, h("a", { href: route("traces") }, "Traces"), " / ", name(id)), h("section", { class: "card" }, trace.element)];
  }
  /** @type {TraceRow[]} */
  let rows = [];
  /** @type {{element: Element}} */
  const recent = live(signal, 1000, async (signal) => {
    // The list holds still for someone who is picking from it.
    if (!recent.element.querySelector("tbody:hover, tbody:focus-within")) rows = await call("traces", null, signal);
    return table(columns, rows, "Nothing has been traced. Start tracing above, and send a message.");
  });
  const toolbar = form(watch.toggle, { class: "toolbar" }, field("Topic pattern", topic), field("Queue", queue), watch.button);
  return [h("h1", {}, "Traces"), h("section", { class: "card" }, toolbar, watch.state), card("Latest", recent.element)];
}

/**
 * Nanoseconds from one time to another, more finely than a Date can tell.
 * @param {string} from
 * @param {string} to
 */
function between(from, to) {
  const [a, b] = [from, to].map((time) => ({ whole: Date.parse(time.replace(/\.\d+/, "")), part: Number(/\.\d+/.exec(time)?.[0] ?? 0) }));
  return (b.whole - a.whole) * 1e6 + (b.part - a.part) * 1e9;
}

/** @param {Span[]} roots */
function waterfall(roots) {
  /** @type {(spans: Span[], depth: number) => {span: Span, depth: number, at: number}[]} */
  const flatten = (spans, depth) =>
    spans.flatMap((span) => [{ span, depth, at: Math.max(0, between(roots[0].start, span.start)) }, ...flatten(span.children ?? [], depth + 1)]);
  const steps = flatten(roots, 0);
  const total = Math.max(1, ...steps.map(({ span, at }) => at + span.duration_ns));
  const axis = h("span", { class: "axis" }, ...[0, 0.25, 0.5, 0.75, 1].map((part) => h("span", {}, part ? duration(total * part) : "0")));
  const rows = steps.map(({ span, depth, at }) => {
    const { "graftmq.plugin.name": plugin, "messaging.destination.subscription.name": subscription } = span.attributes ?? {};
    const tone = span.error ? "red" : plugin ? "violet" : depth === 0 ? "green" : "blue";
    const bar = h("span", { class: `bar ${tone}`, style: `left: ${(100 * at) / total}%; width: ${(100 * span.duration_ns) / total}%` });
    const label = h("span", { class: "step" }, name(span.name), Boolean(subscription) && badge(visible(briefID(String(subscription)))), Boolean(plugin) && badge(`plugin ${plugin}`));
    return h(
      "div",
      { class: "span", style: `--depth: ${depth}` },
      h("details", {}, h("summary", {}, label, h("span", { class: "numeric" }, duration(span.duration_ns)), h("span", { class: "track" }, bar)), facts(fieldsOf(span.attributes))),
      span.error && h("div", { class: "event" }, badge("failed", "bad"), visible(span.error)),
      ...(span.events ?? []).map((event) => h("div", { class: "event" }, badge(event.name, "warn"), fieldsOf(event.attributes).map(briefly).join(", "))),
    );
  });
  return h("div", { class: "waterfall" }, h("div", { class: "scale" }, h("span", {}, `Started ${clock(roots[0].start)}`), h("span", { class: "numeric" }, "Took"), axis), ...rows);
}

/** @type {(attributes?: Record<string, unknown>) => Field[]} */
const fieldsOf = (attributes = {}) => Object.entries(attributes).map(([name, value]) => ({ name, value: String(value) }));

/** @param {Field} f */
const briefly = (f) => visible(`${f.name.replace(/\.name$/, "").split(".").at(-1)} ${briefID(f.value)}`);
