import { all } from "../api.js";
import { h } from "../dom.js";
import { count, plural, visible } from "../format.js";
import { live } from "../live.js";
import { badge, note, route, tile } from "../widgets.js";

/** @type {Record<Finding["severity"], "" | "warn" | "bad">} */
const tones = { critical: "bad", warning: "warn", note: "" };

/**
 * The page that shows the subject of each kind of finding.
 * @type {[RegExp, string, (subject: string) => string][]}
 */
const places = [
  [/^(queue-full|queue-filling|unread-queue|no-backout-queue|no-channel|publications-stuck)$/, "Queue", (name) => route("queues", { name })],
  [/^(abandoned-subscription|subscription-blocked|copies-dropped)$/, "Subscription", (name) => route("subscriptions", { name })],
  [/^dead-letters$/, "Dead letters", () => route("dead-letters")],
  [/^channel-/, "Network", () => route("network")],
  [/^plugin-/, "Plugins", () => route("plugins")],
];

/** @type {(findings: Finding[], severity: Finding["severity"]) => number} */
const tally = (findings, severity) => findings.filter((f) => f.severity === severity).length;

/** @param {Visit} visit */
export function doctor({ signal }) {
  const report = live(signal, 5000, async (signal) => {
    const findings = await all("doctor", null, signal);
    const critical = tally(findings, "critical");
    return [
      h("div", { class: "tiles" }, tile("Critical", count(critical), undefined, critical > 0),
        tile("Warnings", count(tally(findings, "warning"))), tile("Notes", count(tally(findings, "note")))),
      h("section", { class: "card", "aria-label": "Findings" }, ...(findings.length ? findings.map(finding) : [note("Nothing was found.")])),
    ];
  });
  return [h("h1", {}, "Doctor"), report.element];
}

/**
 * A line that leads here while there is anything worse than a note.
 * @param {AbortSignal} left
 */
export function doctorsNotice(left) {
  return live(left, 30_000, async (signal) => {
    const findings = await all("doctor", null, signal);
    const [critical, warnings] = [tally(findings, "critical"), tally(findings, "warning")];
    const found = [critical && plural(critical, "critical problem"), warnings && plural(warnings, "warning")].filter(Boolean).join(" and ");
    return found && h("p", { class: `notice ${critical ? "bad" : "warn"}` }, h("a", { href: route("doctor") }, `Doctor has found ${found}.`));
  }).element;
}

/** @param {Finding} f */
function finding(f) {
  const [, place, address] = places.find(([checks]) => checks.test(f.check)) ?? [];
  // Every second piece was between backticks.
  const remedy = f.remedy.split("`").map((piece, i) => (i % 2 ? h("code", {}, piece) : piece));
  return h(
    "article",
    { class: "finding" },
    h("div", {}, badge(f.severity, tones[f.severity])),
    h("div", {}, h("p", {}, visible(f.problem)), note(...remedy), f.command && h("pre", {}, visible(f.command)), Boolean(f.more) && note(`And ${count(f.more ?? 0)} more of this kind.`)),
    h("div", { class: "where" }, h("span", { class: "faint" }, f.check), address && h("a", { href: address(f.subject) }, place)),
  );
}
