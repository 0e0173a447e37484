// Builds the pages. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Makes an element. An attribute that is a function listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) setAttribute(element, name, value === true ? "" : String(value));
  }
  element.append(...present(children));
  return element;
}

/**
 * The content policy allows a style only through the style object.
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child[]} children */
function present(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
}

/**
 * Makes a container's children like those given, changing only what differs, so that a refresh keeps the reader's
 * focus, selection and scroll position.
 * @param {Element} container
 * @param {...Child} children
 */
export function show(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  patch(container, present(children));
  if (focused && !container.contains(document.activeElement)) {
    [...container.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus();
  }
}

/**
 * @param {Element} container
 * @param {Node[]} wanted
 */
function patch(container, wanted) {
  const existing = [...container.childNodes];
  existing.slice(wanted.length).forEach((old) => old.remove());
  wanted.forEach((next, i) => {
    const old = existing[i];
    if (!old) {
      container.append(next);
    } else if (old instanceof HTMLDetailsElement && next instanceof HTMLDetailsElement && old.firstChild?.isEqualNode(next.firstChild)) {
      patch(old, [...next.childNodes]); // It stays open or shut, as the reader left it.
    } else if (old.isEqualNode(next)) {
      return;
    } else if (old instanceof HTMLElement && next instanceof HTMLElement && old.tagName === next.tagName && !old.matches("a, button, details")) {
      for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) setAttribute(old, name, value);
      patch(old, [...next.childNodes]);
    } else {
      old.replaceWith(next);
    }
  });
}
