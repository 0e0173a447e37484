// How numbers, times and other people's text are spelled.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const roughly = (n) => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Spells n in the largest unit that it reaches.
 * @param {number} n
 * @param {[string, number][]} units
 */
function scaled(n, units) {
  const [name, size] = units.findLast(([, size]) => n >= size) ?? units[0];
  return `${Number((n / size).toFixed(n / size < 10 ? 1 : 0))} ${name}`;
}

/** @param {number} n */
export const bytes = (n) => scaled(n, [["B", 1], ["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30]]);

/** @param {number} seconds */
export const age = (seconds) => scaled(Math.max(0, Math.round(seconds)), [["s", 1], ["min", 60], ["h", 3600], ["d", 86400]]);

/** @param {number} nanoseconds */
export const duration = (nanoseconds) => scaled(nanoseconds, [["µs", 1e3], ["ms", 1e6], ["s", 1e9]]);

/**
 * The local time of day, with the date unless that is today.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/**
 * Spells out the characters that would be invisible, or would reorder their neighbours.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * Shortens the zeros that MQ's long hexadecimal ids start with.
 * @param {string} id
 */
export const briefID = (id) => id.replace(/^0{20,}(?=[0-9A-F]{4,}$)/, "0…");
