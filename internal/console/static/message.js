// How a message is shown.

import { h } from "./dom.js";
import { bytes, clock, visible } from "./format.js";
import { badge, facts, name, note } from "./widgets.js";

/**
 * The start of a body, for one line.
 * @param {Content} body
 */
export const glimpse = (body) => h("bdi", { class: "glimpse" }, visible(body.text.slice(0, 200).replace(/\s+/g, " ")) || "(empty)");

/**
 * All of a message. JSON is left as it was sent, since parsing it would round large numbers.
 * @param {Message} m
 * @param {boolean} [foldHeaders]
 */
export function whole(m, foldHeaders) {
  const { text, binary, cut } = m.body;
  const headers = facts([{ name: "Sent", value: clock(m.time) }, { name: "Persistent", value: m.persistent ? "yes" : "no" }, ...m.headers]);
  return h(
    "div",
    { class: "whole" },
    text ? h("pre", {}, text.replace(/[^\t\r\n]+/g, visible)) : note("The body is empty."),
    (binary || cut) && note(cut && `Only the start of ${bytes(m.body.bytes)} is shown. `, binary && "The body is not UTF-8, so it is in hexadecimal."),
    m.properties.length > 0 && h("div", {}, h("h3", {}, "Properties"), facts(m.properties)),
    foldHeaders ? h("details", { class: "aside" }, h("summary", {}, "Headers"), headers) : h("div", {}, h("h3", {}, "Headers"), headers),
  );
}

/**
 * A line that opens to show all of a message.
 * @param {Message} m
 */
export function folded(m) {
  const summary = h(
    "summary",
    {},
    h("time", { class: "faint" }, clock(m.time)),
    m.topic && name(m.topic),
    glimpse(m.body),
    m.retained && badge("retained"),
    m.dead_letter && badge(m.dead_letter, "bad"),
    h("span", { class: "faint" }, bytes(m.body.bytes)),
  );
  return h("details", { class: "message" }, summary, whole(m));
}
