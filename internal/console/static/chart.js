// A line chart of the last five minutes.

import { h, svg } from "./dom.js";

const span = 300_000;

/** @typedef {{name: string, tone: string, points: [time: number, value: number][]}} Series */

/**
 * The least round number that is no less than n, and whose half is round too.
 * @param {number} n
 * @param {number} base 1000, or 1024 for bytes
 */
function ceiling(n, base) {
  const unit = base ** Math.floor(Math.log(Math.max(n, 1)) / Math.log(base));
  return unit * ([2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600].find((step) => step * unit >= n) ?? base);
}

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {(value: number) => string} spell
 * @param {number} [base]
 */
export function chart(title, series, spell, base = 1000) {
  const points = series.flatMap((s) => s.points);
  const now = Math.max(...points.map(([time]) => time));
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const top = ceiling(peak, base);
  const lines = series.toReversed().flatMap(({ tone, points }) => {
    const xy = points.map(([time, value]) => [100 - (100 * (now - time)) / span, 100 - (100 * value) / top].map((n) => n.toFixed(2)));
    if (points.every(([, value]) => value === 0)) return [];
    return [svg("polygon", { class: tone, points: `${xy[0][0]},100 ${xy.join(" ")} 100,100` }), svg("polyline", { class: tone, points: xy.join(" ") })];
  });
  const legend = series.map((s) => h("li", { class: s.tone }, `${s.name} `, h("b", {}, spell(s.points.at(-1)?.[1] ?? 0))));
  const labels = (/** @type {string} */ axis, /** @type {string[]} */ texts) =>
    h("div", { class: axis, "aria-hidden": "true" }, ...texts.map((text) => h("span", {}, text)));
  return h(
    "figure",
    { class: "card chart", "aria-label": title },
    h("figcaption", {}, h("h2", {}, title), h("ul", {}, ...legend)),
    labels("y", [spell(top), spell(top / 2), "0"]),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `The peak of the last five minutes is ${spell(peak)}` },
      svg("path", { d: "M0 0H100M0 50H100M0 100H100" }), ...lines),
    labels("x", ["5 min ago", "4", "3", "2", "1", "now"]),
  );
}
