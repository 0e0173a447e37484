// Signing in through an issuer. issuer_test.go starts it and the broker, and runs this.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const { CHROMIUM, SITE } = process.env;

const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

const tab = await browser.newPage();
const press = (name) => tab.getByRole("button", { name, exact: true }).click();
const see = (text) => tab.getByText(text).first().waitFor();

async function allow(person, group, lifetime = "1h") {
  await tab.getByLabel("Person").fill(person);
  await tab.getByLabel("Group").fill(group);
  await tab.getByLabel("Lifetime").fill(lifetime);
  await press("Allow");
}

test("an operator comes back to the page that she asked for, and her browser has no token", async () => {
  await tab.goto(`${SITE}#/queues`);
  await press("Use single sign-on");
  await allow("ann", "operators");
  await see("oidc:ann");
  assert.equal(tab.url(), `${SITE}#/queues`);
  await tab.getByRole("link", { name: "Doctor" }).waitFor();
  assert.doesNotMatch(await tab.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie])), /eyJ/);
  await press("Sign out");
});

test("a group called mqm gives no rights", async () => {
  await press("Use single sign-on");
  await allow("eve", "mqm");
  await see('user "oidc:eve" lacks CONNECT');
});

test("the issuer's refusal is shown", async () => {
  await press("Use single sign-on");
  await press("Deny");
  await see("The issuer has refused the sign-in: access_denied");
});

test("when the token ends, the tab goes to the issuer for another", async () => {
  await press("Use single sign-on");
  await allow("bob", "operators", "5s");
  await see("oidc:bob");
  await allow("cy", "operators");
  await see("oidc:cy");
  await press("Sign out");
});

test("an answer that the tab has not asked for is refused", async () => {
  await tab.getByLabel("Password").waitFor();
  await tab.goto(`${SITE}?code=planted&state=planted`);
  await see("did not begin in this tab");
});

test("a code is of no use without its verifier", async () => {
  await press("Use single sign-on");
  await tab.getByLabel("Person").waitFor();
  await tab.addInitScript(() => {
    const away = JSON.parse(sessionStorage.getItem("away"));
    if (away) sessionStorage.setItem("away", JSON.stringify({ ...away, verifier: "another" }));
  });
  await allow("ann", "operators");
  await see("invalid_grant");
});
