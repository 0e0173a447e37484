import { call } from "../api.js";
import { h, svg } from "../dom.js";
import { clock, count, visible } from "../format.js";
import { live } from "../live.js";
import { badge, card, figure, name, note, route, table, tile } from "../widgets.js";
import { onlyCalls, picture, tones, troubled } from "./network-picture.js";

/** @import { Column } from "../widgets.js" */

const brokersDrawn = 30;
const linksListed = 200;

/** @param {Link} link */
const urgency = (link) => (troubled(link) ? 2 : Number(!onlyCalls(link)));

/** @param {Visit} visit */
export function network({ signal, session }) {
  const view = live(signal, 2000, async (signal) => {
    const { brokers, links } = await call("network", null, signal);
    if (brokers.length === 1) {
      return h("section", { class: "card" }, note(`${session.broker} has no channels to other brokers. They appear here once it has a sender channel, or is in a cluster.`));
    }
    links.sort((a, b) => urgency(b) - urgency(a) || a.from.localeCompare(b.from) || a.to.localeCompare(b.to));
    return [
      tiles(brokers, links),
      ...brokers.filter((b) => b.problem).slice(0, 5).map((b) => h("p", { class: "notice warn" }, name(b.name), ` has not answered: ${visible(b.problem ?? "")}`)),
      topology(brokers, links),
      card("Channels", table(columns(session.broker), links.slice(0, linksListed), "No channel has been needed yet."),
        links.length > linksListed && note(`And ${count(links.length - linksListed)} more.`)),
    ];
  });
  return [h("h1", {}, "Network"), view.element];
}

/**
 * @param {Broker[]} brokers
 * @param {Link[]} links
 */
function tiles(brokers, links) {
  const inTrouble = links.filter(troubled).length;
  // Two channels may be defined on one queue.
  const backlogs = new Map(links.map((link) => [`${link.from} ${link.queue}`, link.backlog]));
  return h(
    "div",
    { class: "tiles" },
    tile("Brokers", count(brokers.length)),
    tile("Channels running", count(links.filter((link) => link.state === "RUNNING").length)),
    tile("Channels in trouble", count(inTrouble), undefined, inTrouble > 0),
    tile("Messages waiting", count([...backlogs.values()].reduce((a, b) => a + b, 0))),
  );
}

/**
 * @param {Broker[]} brokers
 * @param {Link[]} links
 */
function topology(brokers, links) {
  const wanted = new Set([brokers[0].name, ...links.filter(troubled).flatMap((link) => [link.from, link.to]), ...brokers.map((b) => b.name)]);
  const drawn = new Set([...wanted].slice(0, brokersDrawn));
  const key = (/** @type {string} */ classes, /** @type {string} */ text) =>
    h("li", {}, svg("svg", { class: `link ${classes}`, viewBox: "0 0 26 8", "aria-hidden": "true" }, svg("path", { d: "M1 4H25" })), text);
  return card(
    "Topology",
    h("div", { class: "scroll" }, picture(brokers.filter((b) => drawn.has(b.name)), links.filter((link) => drawn.has(link.from) && drawn.has(link.to)))),
    h("ul", { class: "legend" }, key("running good", "Running"), key("retrying bad", "Retrying"), key("stopped warn", "Stopped or connecting"),
      key("inactive", "Inactive"), links.some(onlyCalls) && key("running calls", "To a full repository"), h("li", {}, "Numbers are messages waiting")),
    brokers.length > drawn.size && note(`Of ${count(brokers.length)} brokers, these are the nearest and those with a channel in trouble.`),
  );
}

/**
 * @param {string} here
 * @returns {Column<Link>[]}
 */
function columns(here) {
  /** @param {Link} link */
  function backlog(link) {
    if (!link.queue) return !onlyCalls(link) && h("span", { class: "faint" }, "not known");
    return link.from === here ? h("a", { href: route("queues", { name: link.queue }) }, count(link.backlog)) : figure(link.backlog);
  }
  return [
    { title: "From", cell: (link) => name(link.from) },
    { title: "To", cell: (link) => name(link.to) },
    { title: "Channel", cell: (link) => name(link.channel) },
    { title: "State", cell: (link) => [badge(link.state.toLowerCase(), tones[link.state]), link.problem && h("div", { class: "note" }, visible(link.problem))] },
    { title: "Backlog", numeric: true, cell: backlog },
    { title: "Messages", numeric: true, cell: (link) => !onlyCalls(link) && figure(link.messages) },
    { title: "Last message", numeric: true, cell: (link) => link.last_message && clock(link.last_message) },
  ];
}
