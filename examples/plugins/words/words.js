// The language: "apple pie -rotten" takes the messages whose body has the words apple and pie and not the word
// rotten, in any order and any case.

/** @typedef {{ wanted: string[], unwanted: string[] }} Filter */

const WORD = /[\p{L}\p{M}\p{N}]+/gu;
const TERM = /^-?[\p{L}\p{M}\p{N}]+$/u;

export class SelectorError extends Error {
  /**
   * @param {number} column counts characters from 1; 0 is the text as a whole
   * @param {string} problem
   */
  constructor(column, problem) {
    super(problem);
    this.column = column;
  }
}

/**
 * @param {string} text
 * @returns {string}
 */
const fold = (text) => text.normalize("NFC").toLowerCase();

/**
 * @param {string} text
 * @returns {Filter}
 * @throws {SelectorError}
 */
export function compile(text) {
  /** @type {Filter} */
  const filter = { wanted: [], unwanted: [] };
  for (const { 0: term, index } of text.matchAll(/\S+/g)) {
    if (!TERM.test(term)) {
      throw new SelectorError([...text.slice(0, index)].length + 1, "want a word, or -word to exclude one");
    }
    if (term.startsWith("-")) filter.unwanted.push(fold(term.slice(1)));
    else filter.wanted.push(fold(term));
  }
  if (filter.wanted.length + filter.unwanted.length === 0) throw new SelectorError(0, "want at least one word");
  return filter;
}

/**
 * @param {Buffer} body
 * @returns {Set<string>}
 */
export const wordsOf = (body) => new Set(fold(body.toString()).match(WORD));

/**
 * @param {Filter} filter
 * @param {Set<string>} words
 * @returns {boolean}
 */
export const matches = ({ wanted, unwanted }, words) =>
  wanted.every((word) => words.has(word)) && !unwanted.some((word) => words.has(word));
