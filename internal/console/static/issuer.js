// Signing in through an OpenID Connect issuer. The tab keeps the state and the verifier while it is away, and never sees a token.

import { call, Failure } from "./api.js";

const redirect = location.origin + location.pathname;

export async function goToIssuer() {
  const { page, state, verifier } = await call("begin-sign-in", { redirect });
  sessionStorage.setItem("away", JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(page);
}

/** Gets a ticket if the address holds the issuer's answer. An answer that this tab has not asked for is refused. */
export async function returnFromIssuer() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const away = JSON.parse(sessionStorage.getItem("away") ?? "{}");
  sessionStorage.removeItem("away");
  history.replaceState(null, "", location.pathname + (away.hash ?? ""));
  if (answer.get("state") !== away.state) throw refusal("This sign-in did not begin in this tab. Try again.");
  const code = answer.get("code");
  if (!code) throw refusal(`The issuer has refused the sign-in: ${answer.get("error_description") ?? answer.get("error")}`);
  sessionStorage.setItem("ticket", await call("sign-in", { grant: { code, verifier: away.verifier, redirect } }));
  sessionStorage.setItem("issuer", "yes");
}

/** Says whether the tab's login came from the issuer, and forgets that, so that a login that keeps failing makes no loop. */
export function cameFromIssuer() {
  const did = sessionStorage.getItem("issuer") !== null;
  sessionStorage.removeItem("issuer");
  return did;
}

/** @param {string} message */
const refusal = (message) => new Failure({ reason: "MQRC_NOT_AUTHORIZED (2035)", message }, 401);
