// The calls to the broker. Each is a POST, answered by lines of JSON.

/** A Failure is the broker's refusal of a call, as opposed to a broker that cannot be reached. */
export class Failure extends Error {
  /**
   * @param {{reason: string, message: string, sign_in?: boolean}} failure
   * @param {number} status
   */
  constructor(failure, status) {
    super(failure.message);
    this.reason = failure.reason;
    this.signIn = failure.sign_in === true;
    this.passing = status === 503;
  }
}

/** Sends "sign-in", with the Failure as its detail, when a call finds that nobody is logged in. */
export const logins = new EventTarget();

/**
 * Makes a call, and visits its replies as they come.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} request
 * @param {(reply: Calls[Name][1]) => void} visit
 * @param {AbortSignal} [signal]
 */
export async function each(name, request, visit, signal) {
  const ticket = sessionStorage.getItem("ticket");
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(ticket ? { Authorization: `Bearer ${ticket}` } : {}) },
    body: JSON.stringify(request),
    signal,
  });
  if (!response.ok && response.headers.get("Content-Type") !== "application/x-ndjson") {
    throw new Error(`HTTP ${response.status}: ${(await response.text()).slice(0, 300)}`);
  }
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = await reader?.read()) && !chunk.done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      signal?.throwIfAborted();
      const { reply, failure } = JSON.parse(line);
      if (failure) {
        const refusal = new Failure(failure, response.status);
        if (refusal.signIn && name !== "sign-in") logins.dispatchEvent(new CustomEvent("sign-in", { detail: refusal }));
        throw refusal;
      }
      visit(reply);
    }
  }
}

/**
 * Makes a call, and returns its replies.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} request
 * @param {AbortSignal} [signal]
 */
export async function all(name, request, signal) {
  /** @type {Calls[Name][1][]} */
  const replies = [];
  await each(name, request, (reply) => replies.push(reply), signal);
  return replies;
}

/**
 * Makes a call that has one reply.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} request
 * @param {AbortSignal} [signal]
 */
export async function call(name, request, signal) {
  return (await all(name, request, signal))[0];
}
