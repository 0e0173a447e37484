#!/usr/bin/env node
// A GraftMQ selector plugin that uses nothing of GraftMQ's but plugin.proto and selector.proto.

import { join } from "node:path";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { SelectorError, compile, matches, wordsOf } from "./words.js";

/**
 * Ids are 64-bit, so they are kept as strings.
 * @typedef {import("./words.js").Filter} Filter
 * @typedef {{ set: string, id: string, text: string }} FilterChange
 * @typedef {{ message: { body: Buffer }, sets: string[] }} Query
 * @typedef {{ add: FilterChange[], remove: FilterChange[], queries: Query[] }} MatchRequest
 * @typedef {{ needsBody: true } | { error: { column: number, problem: string } }} Compilation
 * @typedef {{ added: Compilation[], verdicts: { matched: string[] }[], filterCount: number }} MatchResponse
 */

/**
 * @param {string} text
 * @param {(filter: Filter) => void} [keep]
 * @returns {Compilation}
 */
function tryCompile(text, keep) {
  try {
    const filter = compile(text);
    keep?.(filter);
    return { needsBody: true };
  } catch (error) {
    if (!(error instanceof SelectorError)) throw error;
    return { error: { column: error.column, problem: error.message } };
  }
}

/** The filters of one Match stream. */
class Filters {
  /** @type {Map<string, Map<string, Filter>>} */
  sets = new Map();
  count = 0;

  /**
   * @param {FilterChange} change
   * @returns {Compilation}
   */
  add({ set, id, text }) {
    return tryCompile(text, (filter) => {
      this.sets.set(set, (this.sets.get(set) ?? new Map()).set(id, filter));
      this.count++;
    });
  }

  /** @param {FilterChange} change */
  remove({ set, id }) {
    const members = this.sets.get(set);
    if (members?.delete(id)) this.count--;
    if (members?.size === 0) this.sets.delete(set);
  }

  /**
   * @param {Query} query
   * @returns {{ matched: string[] }}
   */
  judge({ message, sets }) {
    const words = wordsOf(message.body);
    const asked = sets.flatMap((set) => [...(this.sets.get(set) ?? [])]);
    return { matched: asked.filter(([, filter]) => matches(filter, words)).map(([id]) => id) };
  }
}

const plugin = {
  /** @type {grpc.handleUnaryCall<{ settings: Record<string, string> }, { kind: string, refusal?: string }>} */
  start({ request }, answer) {
    const [unknown] = Object.keys(request.settings);
    answer(null, { kind: "selector", refusal: unknown && `unknown setting "${unknown}": this plugin has none` });
  },
  /** @type {grpc.handleUnaryCall<object, object>} */
  ping: (_, answer) => answer(null, {}),
};

const selector = {
  /** @type {grpc.handleUnaryCall<{ text: string }, Compilation>} */
  check: ({ request }, answer) => answer(null, tryCompile(request.text)),
  /** @type {grpc.handleBidiStreamingCall<MatchRequest, MatchResponse>} */
  match(stream) {
    const filters = new Filters();
    stream.on("data", (/** @type {MatchRequest} */ request) => {
      const added = request.add.map((change) => filters.add(change));
      request.remove.forEach((change) => filters.remove(change));
      const verdicts = request.queries.map((query) => filters.judge(query));
      stream.write({ added, verdicts, filterCount: filters.count });
    });
    stream.on("end", () => stream.end());
  },
};

const socketDir = process.env.PLUGIN_UNIX_SOCKET_DIR;
if (process.env.GRAFTMQ_PLUGIN !== "1" || !socketDir) {
  console.error("This is a GraftMQ selector plugin. Link it into the broker's plugins.dir as graftmq-selector-words.");
  process.exit(2);
}

const definitions = loadSync(["graftmq/v1/plugin.proto", "graftmq/v1/selector.proto"], {
  includeDirs: [join(import.meta.dirname, "../../../sdk/proto")],
  longs: String,
  defaults: true,
});
const server = new grpc.Server({ "grpc.max_receive_message_length": 1 << 30 });
server.addService(/** @type {grpc.ServiceDefinition} */ (definitions["graftmq.v1.Plugin"]), plugin);
server.addService(/** @type {grpc.ServiceDefinition} */ (definitions["graftmq.v1.Selector"]), selector);

const socket = join(socketDir, "plugin");
server.bindAsync(`unix:${socket}`, grpc.ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
  console.log(`1|1|unix|${socket}|grpc`);
});
process.stdin.on("end", () => process.exit()).resume();
