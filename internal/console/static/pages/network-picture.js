// Draws brokers as boxes and channels as arrows.

import { svg } from "../dom.js";
import { count, roughly, visible } from "../format.js";
import { fit, layout } from "../layout.js";

/** @import { Point } from "../layout.js" */
/** @typedef {{broker: Broker, at: Point, width: number, title: string, role: string}} Box */

const boxHeight = 46;
const margin = 28;
/** With more links than this, only those that need attention have a label, and the others fade. */
const labelledLinks = 24;

/** @type {Record<Link["state"], "" | "good" | "warn" | "bad">} */
export const tones = { RUNNING: "good", BINDING: "warn", STOPPED: "warn", RETRYING: "bad", INACTIVE: "" };

/**
 * Whether a link carries only calls to a full repository.
 * @param {Link} link
 */
export const onlyCalls = (link) => link.type === "CLUSSDR" && !link.queue;

/** @param {Link} link */
export const troubled = (link) => link.state !== "RUNNING" && (link.state !== "INACTIVE" || link.backlog > 0);

/** @type {{graph: string, places: Point[]}} */
let latest = { graph: "", places: [] };

/**
 * @param {Broker[]} brokers starting with this one
 * @param {Link[]} links between those
 */
export function picture(brokers, links) {
  // By name, so that the order in which they answered moves nothing.
  const sorted = [brokers[0], ...brokers.slice(1).toSorted((a, b) => a.name.localeCompare(b.name))];
  const index = (/** @type {string} */ name) => sorted.findIndex((b) => b.name === name);
  const places = placesFor(sorted.length, links.map((link) => [index(link.from), index(link.to)]));
  const boxes = sorted.map((broker, i) => boxOf(broker, places[i], i === 0));

  const arrows = links.map((link, i) => {
    const lane = links.slice(0, i).filter((other) => other.from === link.from && other.to === link.to).length;
    const twoWay = links.some((other) => other.from === link.to && other.to === link.from);
    const labelled = troubled(link) || link.backlog > 0 || (Boolean(link.queue) && links.length <= labelledLinks);
    return arrow(link, boxes[index(link.from)], boxes[index(link.to)], 44 * lane + (twoWay ? 30 : 0), labelled);
  });

  const left = Math.min(...boxes.map((b) => b.at[0] - b.width / 2)) - margin;
  const top = Math.min(...boxes.map((b) => b.at[1])) - boxHeight / 2 - margin;
  const width = Math.max(...boxes.map((b) => b.at[0] + b.width / 2)) + margin - left;
  const height = Math.max(...boxes.map((b) => b.at[1])) + boxHeight / 2 + margin - top;
  return svg(
    "svg",
    { class: links.length > labelledLinks ? "topology crowded" : "topology", viewBox: `${left} ${top} ${width} ${height}`, style: `--width: ${width}px`, role: "group", "aria-label": "Brokers and channels" },
    // Links come with the most urgent first, which belongs on top.
    ...arrows.map((a) => a.line).reverse(),
    ...boxes.map((b, i) => drawBox(b, i === 0)),
    ...arrows.map((a) => a.label).reverse(),
  );
}

/**
 * @param {number} size
 * @param {[number, number][]} edges
 */
function placesFor(size, edges) {
  const graph = `${size} ${[...new Set(edges.map((ends) => String(ends.toSorted())))].sort().join(" ")}`;
  if (graph !== latest.graph) {
    latest = { graph, places: fit(layout(size, edges)) };
  }
  return latest.places;
}

/** @type {(text: string, most: number) => string} */
const clipped = (text, most) => visible(text.length > most ? `${text.slice(0, most - 1)}…` : text);

/**
 * @param {Broker} broker
 * @param {Point} at
 * @param {boolean} here
 * @returns {Box}
 */
function boxOf(broker, at, here) {
  const roles = [
    here && "this broker", broker.problem && "no answer", broker.repository && "repository", broker.topic_host && "topic host",
    broker.parent && `child of ${broker.parent}`,
  ].filter(Boolean);
  const [title, role] = [clipped(broker.name, 18), clipped(roles.join(" · ") || (broker.clusters ? `in ${broker.clusters.join(", ")}` : ""), 28)];
  return { broker, at, title, role, width: Math.max(92, 24 + Math.max(8.6 * title.length, 5.9 * role.length)) };
}

/**
 * @param {Box} box
 * @param {boolean} here
 */
function drawBox({ broker, at: [x, y], width, title, role }, here) {
  return svg(
    "g",
    { class: `box${here ? " here" : ""}${broker.answered ? "" : " unseen"}${broker.problem ? " bad" : ""}`, transform: `translate(${x} ${y})`, role: "img" },
    svg("title", {}, visible([broker.name, role, broker.problem].filter(Boolean).join(": "))),
    svg("rect", { x: -width / 2, y: -boxHeight / 2, width, height: boxHeight, rx: 9 }),
    svg("text", { class: "title", y: role ? -8 : 0 }, title),
    role && svg("text", { class: "role", y: 10 }, role),
  );
}

/**
 * Where a line from a box's centre leaves it.
 * @param {Box} box
 * @param {Point} towards
 * @returns {Point}
 */
function rim({ at: [x, y], width }, [u, v]) {
  const part = Math.min((width / 2 + 3) / Math.abs(u - x), (boxHeight / 2 + 3) / Math.abs(v - y), 1);
  return [x + part * (u - x), y + part * (v - y)];
}

/**
 * @param {Link} link
 * @param {Box} from
 * @param {Box} to
 * @param {number} bend how far it bows to its left, which keeps the two directions apart
 * @param {boolean} labelled
 */
function arrow(link, from, to, bend, labelled) {
  const [dx, dy] = [to.at[0] - from.at[0], to.at[1] - from.at[1]];
  const bow = bend / (Math.hypot(dx, dy) || 1);
  /** @type {Point} */
  const control = [from.at[0] + dx / 2 + dy * bow, from.at[1] + dy / 2 - dx * bow];
  const [start, end] = [rim(from, control), rim(to, control)];
  const heading = (Math.atan2(end[1] - control[1], end[0] - control[0]) * 180) / Math.PI;
  const state = link.state.toLowerCase();
  const classes = `${state} ${onlyCalls(link) && !troubled(link) ? "calls" : tones[link.state]}`;
  const title = () => svg("title", {}, visible(`${link.from} to ${link.to}: ${link.channel} is ${state}${link.queue ? `, with ${link.backlog} waiting` : ""}`));
  const line = svg(
    "g",
    { class: `link ${classes}`, role: "img" },
    title(),
    svg("path", { d: `M${start}Q${control} ${end}` }),
    svg("polygon", { points: "1,0 -9,-4.5 -9,4.5", transform: `translate(${end}) rotate(${heading})` }),
  );

  // Nearer the start, where the messages wait, so that the labels of the two directions pass each other.
  const t = bend ? 0.4 : 0.5;
  const place = [0, 1].map((i) => (1 - t) ** 2 * start[i] + 2 * t * (1 - t) * control[i] + t ** 2 * end[i]);
  const text = [link.state !== "RUNNING" && state, link.queue && (link.backlog < 100_000 ? count : roughly)(link.backlog)].filter(Boolean).join(" · ");
  const width = 14 + 6.6 * text.length;
  const label = svg(
    "g",
    { class: `label ${classes}`, transform: `translate(${place})`, "aria-hidden": "true" },
    title(),
    svg("rect", { x: -width / 2, y: -10, width, height: 20, rx: 10 }),
    svg("text", {}, text),
  );
  return { line, label: labelled && label };
}
