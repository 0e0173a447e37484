import { call, each } from "../api.js";
import { h, show } from "../dom.js";
import { visible } from "../format.js";
import { attributeGrid } from "../listing.js";
import { form, name, note, problem, table, verbatim } from "../widgets.js";

const keptOutcomes = 100;
const help = "Enter runs, Shift+Enter adds a line, Tab completes a word, and ↑ and ↓ recall commands.";

// These stay while other pages are open. Nothing is saved, since a command may hold a secret.
const transcript = h("div", { class: "transcript", role: "log", "aria-label": "Transcript" });
const prompt = h("textarea", { rows: 1, "data-focus": true, "aria-label": "Command", placeholder: "DISPLAY QLOCAL(*) CURDEPTH", keydown, input: () => show(hint, help), ...verbatim });
const hint = h("p", { class: "note", role: "status" }, help);
/** @type {string[]} */
const earlier = [];
let recalled = 0;

export function mqsc() {
  requestAnimationFrame(showLatest);
  const line = form(run, { class: "toolbar" }, prompt, h("button", { class: "primary" }, "Run"));
  return [h("h1", {}, "MQSC"), h("section", { class: "card terminal" }, transcript, line, hint)];
}

function showLatest() {
  transcript.lastElementChild?.scrollIntoView({ block: "nearest" });
}

/** @param {Node} entry */
function append(entry) {
  transcript.append(entry);
  if (transcript.children.length > keptOutcomes) transcript.firstElementChild?.remove();
  showLatest();
}

async function run() {
  const script = prompt.value;
  if (!script.trim()) return;
  recalled = earlier.push(script);
  prompt.value = "";
  let [commands, failures] = [0, 0];
  try {
    await each("mqsc", script, (outcome) => {
      commands += Number(outcome.command !== "");
      failures += Number(!outcome.ok);
      append(describe(outcome));
    });
    if (commands > 1) append(h("p", { class: `notice ${failures ? "bad" : "good"}` }, `${commands} commands ran, and ${failures || "none"} failed.`));
  } catch (error) {
    append(problem(error));
  }
}

/** @param {Outcome} outcome */
function describe({ command, ok, id, message, warnings = [], objects = [], cut }) {
  const keys = [...new Set(objects.flatMap((object) => object.map((a) => a.name)))];
  const columns = keys.map((key) => ({ title: key, cell: (/** @type {Field[]} */ object) => name(object.find((a) => a.name === key)?.value ?? "") }));
  return h(
    "article",
    {},
    command && h("div", { class: "command" }, visible(command)),
    message && objects.length === 0 && h("div", { class: ok ? "good" : "bad" }, `${id && `${id}: `}${visible(message)}`),
    objects.length === 1 && attributeGrid(objects[0]),
    objects.length > 1 && table(columns, objects),
    cut && note(`Only the first ${objects.length} are shown. Narrow the name, add a WHERE, or use graftmq mqsc.`),
    ...warnings.map((warning) => h("div", { class: "warn" }, `Warning: ${visible(warning)}`)),
  );
}

/** @param {KeyboardEvent} event */
function keydown(event) {
  if (event.shiftKey || event.isComposing) return;
  const before = prompt.value.slice(0, prompt.selectionStart);
  if (event.key === "Enter") {
    run();
  } else if (event.key === "Tab" && before.trim()) {
    complete(before).catch((error) => append(problem(error)));
  } else if (event.key === "Escape") {
    prompt.form?.querySelector("button")?.focus();
  } else if (event.key === "ArrowUp" && !before.includes("\n") && recalled > 0) {
    prompt.value = earlier[--recalled];
  } else if (event.key === "ArrowDown" && !prompt.value.includes("\n", before.length) && recalled < earlier.length) {
    prompt.value = earlier[++recalled] ?? "";
  } else {
    return;
  }
  event.preventDefault();
}

/** @param {string} before the text up to the caret */
async function complete(before) {
  const typed = prompt.value;
  const { word, choices = [] } = await call("complete", before.slice(before.lastIndexOf("\n") + 1));
  if (prompt.value !== typed) return;
  let shared = choices[0] ?? word;
  while (!choices.every((choice) => choice.startsWith(shared))) shared = shared.slice(0, -1);
  prompt.setRangeText(choices.length === 1 && !shared.endsWith("(") ? `${shared} ` : shared, before.length - word.length, before.length, "end");
  show(hint, choices.length === 1 ? help : choices.join("  ") || "Nothing completes this word. Escape leaves the prompt.");
}
