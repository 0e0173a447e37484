// Keeps parts of a page up to date.

import { Failure, each } from "./api.js";
import { h, show } from "./dom.js";
import { problem } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/**
 * An element that shows what load returns, again after each pause, and at once on refresh. A load that is slow is
 * repeated less often, so that a large broker spends little on whoever watches it.
 * @param {AbortSignal} left ends it
 * @param {number} pause in milliseconds; 0 loads only on refresh
 * @param {(signal: AbortSignal) => Promise<Child | Child[]>} load
 */
export function live(left, pause, load) {
  const trouble = h("div");
  const content = h("div");
  let round = new AbortController();
  let timer = 0;

  async function refresh() {
    clearTimeout(timer);
    round.abort();
    round = new AbortController();
    const signal = AbortSignal.any([left, round.signal]);
    const began = performance.now();
    try {
      const children = [await load(signal)].flat();
      if (signal.aborted) return;
      show(trouble);
      show(content, ...children);
      content.inert = false;
    } catch (error) {
      if (signal.aborted) return;
      show(trouble, problem(error));
      content.inert = true;
      if (error instanceof Failure && !error.passing) return show(content);
    }
    if (pause) timer = setTimeout(whenSeen, Math.max(pause, Math.min(10 * (performance.now() - began), 15_000)));
  }

  function whenSeen() {
    if (left.aborted) return;
    if (document.hidden) timer = setTimeout(whenSeen, 500);
    else refresh();
  }

  queueMicrotask(refresh);
  return { element: h("div", {}, trouble, content), refresh };
}

/**
 * A call that goes on until it is stopped, also while other pages are open, with the button that starts and stops it.
 * The page's link shows a dot meanwhile.
 * @template {"subscribe" | "watch"} Name
 * @param {Name} name
 * @param {{page: string, start: string, stop: string, inputs: HTMLInputElement[]}} controls
 * @param {() => Calls[Name][0]} request
 * @param {(reply: Calls[Name][1]) => Child} visit returns what to say of the call's state
 */
export function ongoing(name, { page, start, stop, inputs }, request, visit) {
  const button = h("button", { class: "primary" }, start);
  const state = h("div", { class: "state" });
  /** @type {AbortController | undefined} */
  let running;

  /** @param {AbortController | undefined} controller */
  function become(controller) {
    running = controller;
    button.textContent = running ? stop : start;
    button.classList.toggle("primary", !running);
    for (const input of inputs) input.readOnly = Boolean(running);
    document.querySelector(`nav a[href="#/${page}"]`)?.classList.toggle("running", Boolean(running));
  }

  async function toggle() {
    if (running) return running.abort();
    const controller = new AbortController();
    become(controller);
    try {
      await each(name, request(), (reply) => show(state, visit(reply)), controller.signal);
      show(state);
    } catch (error) {
      show(state, !controller.signal.aborted && problem(error));
    }
    become(undefined);
  }

  return { button, state, toggle };
}
