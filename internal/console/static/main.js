// Signs in, and shows the page that the address names.

import { all, call, logins } from "./api.js";
import { h, show } from "./dom.js";
import { visible } from "./format.js";
import { cameFromIssuer, goToIssuer, returnFromIssuer } from "./issuer.js";
import { deadLetters } from "./pages/dead-letters.js";
import { doctor } from "./pages/doctor.js";
import { mqsc } from "./pages/mqsc.js";
import { network } from "./pages/network.js";
import { overview } from "./pages/overview.js";
import { plugins } from "./pages/plugins.js";
import { publish } from "./pages/publish.js";
import { queues } from "./pages/queues.js";
import { subscriptions } from "./pages/subscriptions.js";
import { topics } from "./pages/topics.js";
import { traces } from "./pages/traces.js";
import { field, form, input, name, problem, route } from "./widgets.js";

/** @type {{path: string, title: string, open: (visit: Visit) => Node[], needs?: "admin" | "sees_broker"}[]} */
const pages = [
  { path: "overview", title: "Overview", open: overview, needs: "sees_broker" },
  { path: "topics", title: "Topics", open: topics },
  { path: "subscriptions", title: "Subscriptions", open: subscriptions },
  { path: "queues", title: "Queues", open: queues },
  { path: "dead-letters", title: "Dead letters", open: deadLetters },
  { path: "network", title: "Network", open: network, needs: "admin" },
  { path: "publish", title: "Publish", open: publish },
  { path: "traces", title: "Traces", open: traces, needs: "admin" },
  { path: "doctor", title: "Doctor", open: doctor, needs: "admin" },
  { path: "plugins", title: "Plugins", open: plugins, needs: "sees_broker" },
  { path: "mqsc", title: "MQSC", open: mqsc },
];

const brand = () => h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "GraftMQ");

/** @param {unknown} [why] */
function showSignIn(why) {
  const user = input({ autocomplete: "username", required: true });
  const password = input({ type: "password", autocomplete: "current-password", required: true });
  const trouble = h("div", {}, Boolean(why) && problem(why));
  async function signIn() {
    try {
      sessionStorage.setItem("ticket", await call("sign-in", { user: user.value, password: password.value }));
      location.reload();
    } catch (error) {
      trouble.replaceChildren(problem(error));
      password.select();
    }
  }
  const hint = h("p", { class: "note" }, "The broker's own account can run ", h("code", {}, "graftmq console"), " for a link instead.");
  const issuer = h("div", { hidden: true });
  call("issuer", null).then(({ offered }) => {
    if (!offered) return issuer.remove();
    const go = () => goToIssuer().catch((error) => trouble.replaceChildren(problem(error)));
    issuer.replaceWith(h("button", { type: "button", click: go }, "Use single sign-on"));
  }, () => issuer.remove());
  const fields = [field("User", user), field("Password", password), trouble, h("button", { class: "primary" }, "Sign in"), issuer, hint];
  document.title = "Sign in · GraftMQ";
  document.body.replaceChildren(h("main", { class: "sign-in" }, form(signIn, { class: "card stack" }, brand(), ...fields)));
  user.focus();
}

/** Loading anew leaves nothing of one user's pages for the next. */
function startOver() {
  sessionStorage.removeItem("ticket");
  cameFromIssuer();
  location.reload();
}

const invitationInLink = () => new URLSearchParams(location.hash.slice(1)).get("invitation");

/** Signs in by the link that `graftmq console` prints, if that is how the page was opened, and says whether to go on. */
async function acceptInvitation() {
  const invitation = invitationInLink();
  if (!invitation) return true;
  history.replaceState(null, "", location.pathname);
  try {
    sessionStorage.setItem("ticket", await call("sign-in", { invitation }));
    return true;
  } catch (error) {
    showSignIn(error);
    return false;
  }
}

/** Signs in by the issuer's answer, if that is how the page was opened, and says whether to go on. */
async function acceptGrant() {
  try {
    await returnFromIssuer();
    return true;
  } catch (error) {
    showSignIn(error);
    return false;
  }
}

function lookChooser() {
  const looks = ["System", "Light", "Dark"].map((look) => h("option", { value: look.toLowerCase() }, `${look} look`));
  const chooser = h("select", { "aria-label": "Look" }, ...looks);
  chooser.addEventListener("change", () => localStorage.setItem("look", (document.documentElement.dataset.look = chooser.value)));
  chooser.value = document.documentElement.dataset.look ?? "";
  return chooser;
}

/** @param {Session} session */
function showConsole(session) {
  const offered = pages.filter((page) => !page.needs || session[page.needs]);
  const links = offered.map((page) => h("a", { href: route(page.path) }, page.title));
  const main = h("main", { tabindex: -1 });
  let visit = new AbortController();
  const account = session.user || session.own_account
    ? [session.own_account ? h("span", {}, "The broker's account") : name(session.user), h("button", { click: () => all("sign-out", null).finally(startOver) }, "Sign out")]
    : [h("span", { class: "note" }, "No login"), h("button", { click: () => (visit.abort(), showSignIn()) }, "Sign in")];
  document.body.replaceChildren(
    h("button", { class: "skip", click: () => main.focus() }, "Skip to the page"),
    h("header", {}, brand(), h("div", { class: "broker" }, name(session.broker)), h("nav", {}, ...links),
      h("div", { class: "foot" }, lookChooser(), h("div", { class: "account" }, ...account))),
    main,
  );

  function navigate() {
    if (!main.isConnected) return location.reload();
    const [path, query] = location.hash.slice(2).split(/\?(.*)/s);
    const page = pages.find((page) => page.path === path) ?? offered[0];
    visit.abort();
    visit = new AbortController();
    links.forEach((link, i) => (link.ariaCurrent = offered[i] === page ? "page" : null));
    document.title = `${page.title} · ${visible(session.broker)} · GraftMQ`;
    main.replaceChildren(...page.open({ params: new URLSearchParams(query), signal: visit.signal, session }));
    /** @type {HTMLElement} */ (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  addEventListener("hashchange", navigate);
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    const first = main.querySelector("input, textarea");
    if (event.key === "/" && first instanceof HTMLElement) {
      event.preventDefault();
      first.focus();
    } else {
      (event.key === "0" ? links.at(-1) : links[Number(event.key) - 1])?.click();
    }
  });
  navigate();
}

document.documentElement.dataset.look = localStorage.getItem("look") ?? "system";
// A link that is pasted into a tab which shows the console changes only the fragment.
addEventListener("hashchange", () => invitationInLink() && location.reload());
let opened = false;
logins.addEventListener("sign-in", (event) => {
  // With a page open, a reload ends its calls; the first call after that comes back here.
  if (opened) return location.reload();
  const hadTicket = sessionStorage.getItem("ticket") !== null;
  sessionStorage.removeItem("ticket");
  // A token lasts minutes. While the issuer still knows the person, it sends the browser straight back with a new one.
  if (cameFromIssuer()) return void goToIssuer().catch(showSignIn);
  showSignIn(hadTicket && /** @type {CustomEvent} */ (event).detail);
});
try {
  if ((await acceptInvitation()) && (await acceptGrant())) {
    const session = await call("session", null);
    opened = true;
    showConsole(session);
  }
} catch (error) {
  if (!document.querySelector("form")) show(document.body, h("main", { class: "sign-in" }, problem(error)));
}
