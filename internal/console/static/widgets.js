// The parts that several pages share.

import { Failure } from "./api.js";
import { h } from "./dom.js";
import { count, visible } from "./format.js";

/** @import { Attributes, Child } from "./dom.js" */

/**
 * The address of a page. Opening one only ever reads: other sites can link here.
 * @param {string} page
 * @param {Record<string, string>} [params]
 */
export const route = (page, params) => `#/${page}${params ? `?${new URLSearchParams(params)}` : ""}`;

/**
 * A name that someone else chose.
 * @param {string} text
 */
export const name = (text) => h("bdi", { class: "name" }, visible(text.length > 300 ? `${text.slice(0, 300)}…` : text));

/** @param {...Child} children */
export const note = (...children) => h("p", { class: "note" }, ...children);

/**
 * @param {string} text
 * @param {"" | "good" | "warn" | "bad"} [tone]
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...children);

/**
 * @param {string} label
 * @param {string} value
 * @param {string} [page] where the label leads
 * @param {boolean} [alarming]
 */
export const tile = (label, value, page, alarming) =>
  h("div", { class: "card tile" }, page ? h("a", { href: route(page) }, label) : h("span", {}, label), h("b", { class: alarming && "bad" }, value));

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {string} label
 * @param {HTMLInputElement} box
 */
export const tick = (label, box) => h("label", { class: "tick" }, box, label);

/** What keeps a browser from correcting names and commands as they are typed. */
export const verbatim = { spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

/** @param {Attributes} [attributes] */
export const input = (attributes) => h("input", { type: "text", ...verbatim, ...attributes });

/**
 * @param {() => unknown} submit
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function form(submit, attributes, ...children) {
  const element = h("form", attributes, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}

/** @param {unknown} error */
export function problem(error) {
  const unreachable = error instanceof TypeError && /fetch|network|load failed|input stream/i.test(error.message);
  return h(
    "p",
    { class: "notice bad", role: "alert" },
    error instanceof Failure && h("strong", {}, `${error.reason} `),
    unreachable ? "The broker cannot be reached." : visible(error instanceof Error ? error.message : String(error)),
  );
}

/**
 * @template Row
 * @typedef {{title: string, numeric?: boolean, cell: (row: Row) => Child | Child[]}} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} [ifEmpty]
 */
export function table(columns, rows, ifEmpty = "") {
  if (rows.length === 0) return note(ifEmpty);
  const head = columns.map((c) => h("th", { scope: "col", class: c.numeric && "numeric" }, c.title));
  const body = rows.map((row) => h("tr", {}, ...columns.map((c) => h("td", { class: c.numeric && "numeric" }, ...[c.cell(row)].flat()))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body)));
}

/**
 * A count that recedes when it is zero.
 * @param {number} n
 */
export const figure = (n) => h("span", { class: n === 0 && "faint" }, count(n));

/** @param {Field[]} fields */
export function facts(fields) {
  const pair = (/** @type {Field} */ f) =>
    h("div", {}, h("dt", {}, name(f.name)), h("dd", {}, h("bdi", {}, visible(f.value)), f.type && h("span", { class: "faint" }, ` ${f.type}`)));
  return h("dl", { class: "facts" }, ...fields.map(pair));
}

/**
 * Buttons for the pages on either side. They stay focusable at the ends, so that the keyboard keeps its place.
 * @param {(offset: number) => void} go
 */
export function pager(go) {
  /** @type {(number | undefined)[]} */
  let targets = [];
  const buttons = ["Previous", "Next"].map((label, i) => h("button", { type: "button", click: () => targets[i] === undefined || go(targets[i]) }, label));
  const place = h("span", { class: "note" });
  const element = h("div", { class: "pager", hidden: true }, place, ...buttons);
  return {
    element,
    /** @param {{offset: number, size: number, shown: number, more: boolean, total?: number}} page */
    update({ offset, size, shown, more, total }) {
      targets = [offset > 0 ? Math.max(0, offset - size) : undefined, more ? offset + size : undefined];
      buttons.forEach((button, i) => (button.ariaDisabled = String(targets[i] === undefined)));
      place.textContent = shown ? `${count(offset + 1)}–${count(offset + shown)}${total ? ` of ${count(total)}` : ""}` : "";
      element.hidden = offset === 0 && !more;
    },
  };
}

/**
 * Asks before a change.
 * @param {string} question
 * @param {string} action
 * @returns {Promise<boolean>}
 */
export function confirmed(question, action) {
  /** @type {(value: string) => () => void} */
  const answer = (value) => () => dialog.close(value);
  const dialog = h(
    "dialog",
    { "aria-label": action },
    h("p", {}, question),
    h("div", { class: "actions" }, h("button", { click: answer("") }, "Cancel"), h("button", { class: "primary", click: answer("yes") }, action)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
