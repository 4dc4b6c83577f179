// The first account, signing in, passwords and tokens.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PASSWORD, follow, look, press, see, useSite } from "./harness.js";
import { UNKNOWN, isbn } from "./site.js";

const site = useSite();

const waitForFocus = (page, name) => page.locator(`[name=${name}]:focus`).waitFor();
/** The message that a field is tied to. */
const errorOf = async (page, label) =>
  page.locator(`#${await page.getByLabel(label).getAttribute("aria-describedby")}`).innerText();

test("the first account takes a name in any script, and keeps one that is refused", async () => {
  const page = await site.open();
  await page.goto("/");
  await see(page, "restart the server for a new one");
  await look(page, "no-account");
  await page.goto(site.link);
  await page.getByLabel("Name").fill("लक्ष्मी <O’Neil>");
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Make the account");
  await see(page, "cannot have “<”");
  await waitForFocus(page, "name");
  assert.equal(await page.getByLabel("Name").inputValue(), "लक्ष्मी <O’Neil>");

  await page.getByLabel("Name").fill("लक्ष्मी O’Neil");
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Make the account");
  await see(page, "Bring your books");
  await page.goBack();
  await see(page, "you are signed in as लक्ष्मी O’Neil");
  await follow(page, "Account");
  await page.getByRole("heading", { name: "लक्ष्मी O’Neil" }).waitFor();
});

test("after a wrong password the name is kept, and the password is typed again out of sight", async () => {
  const user = await site.newUser();
  const page = await site.open();
  await page.goto("/library");
  await page.getByLabel("Name").fill(user.name);
  await page.getByLabel("Password").fill("not the password");
  await press(page, "Sign in");
  await see(page, "The name or the password is wrong");
  await waitForFocus(page, "password");
  await look(page, "wrong-password");
  await page.keyboard.type(`${user.password}\n`);
  await page.waitForURL(`${site.url}/library`);
});

test("Back after signing in says who is signed in, and leads on", async () => {
  const user = await site.newUser();
  const page = await site.open();
  await page.goto("/library");
  await page.getByLabel("Name").fill(user.name);
  await page.getByLabel("Password").fill(user.password);
  await press(page, "Sign in");
  await see(page, "Your shelves are empty");
  await page.goBack();
  await see(page, `You are signed in as ${user.name}`);
  await look(page, "signed-in-already");
  await follow(page, "Go on");
  await page.waitForURL(`${site.url}/library`);
});

test("a password can be shown, and is hidden again when it is sent", async () => {
  const page = await site.open();
  await page.goto("/sign-in");
  const field = page.getByLabel("Password");
  await page.getByLabel("Name").fill("nobody");
  await field.fill("a secret");
  await press(page, "Show");
  assert.deepEqual([await field.getAttribute("type"), await field.inputValue()], ["text", "a secret"]);
  await press(page, "Hide");
  assert.equal(await field.getAttribute("type"), "password");

  await press(page, "Show");
  await page.evaluate(() => addEventListener("submit", (event) => event.preventDefault()));
  await press(page, "Sign in");
  assert.equal(await field.getAttribute("type"), "password");
});

test("a wrong current password is told beside its field, and a change ends tokens only if asked", async () => {
  const user = await site.newUser();
  const page = await site.open({ user });
  async function change(current, chosen) {
    await page.getByLabel("Current password").fill(current);
    await page.getByLabel("New password").fill(chosen);
    await press(page, "Change the password");
  }

  await page.goto("/account");
  await change(user.password, "the second password");
  await see(page, "Your password is changed");
  assert.equal((await user.api("/jobs")).status, 200);

  await page.getByLabel("Also revoke my API tokens").check();
  await change(user.password, "the third password");
  await see(page, "This is not your current password");
  await waitForFocus(page, "current");
  assert.equal(await errorOf(page, "Current password"), "This is not your current password.");
  await look(page, "wrong-current-password");
  assert.equal((await user.api("/jobs")).status, 200);

  await change("the second password", "the third password");
  await see(page, "You have revoked 1 API token.");
  assert.equal((await user.api("/jobs")).status, 401);
});

test("a link for a forgotten password offers to end tokens, and the link before it says what to do", async () => {
  const user = await site.newUser();
  const newLink = async () => (await site.haul("user", "link", user.name)).trim();
  const [older, newer] = [await newLink(), await newLink()];
  const page = await site.open();
  await page.goto(older);
  await see(page, "a newer one has replaced it");
  await page.goto(newer);
  await waitForFocus(page, "password");
  await page.getByLabel("Also revoke my API tokens").check();
  await look(page, "new-password");
  await page.getByLabel("Password").fill("another password");
  await press(page, "Save and sign in");
  await see(page, "Bring your books");
  assert.equal((await user.api("/jobs")).status, 401);
});

test("a token is shown once, is told from its namesake, and is revoked only when that is confirmed", async () => {
  const page = await site.open({ user: await site.newUser() });
  async function makeToken() {
    await page.getByLabel("What the token is for").fill("backup");
    await press(page, "Make a token");
    const token = await page.locator(".token").innerText();
    await page.reload();
    assert.ok(!(await page.content()).includes(token));
    return token;
  }
  const status = async (token) =>
    (await fetch(`${site.url}/api/v1/jobs`, { headers: { authorization: `Bearer ${token}` } })).status;
  const rowOf = (token) => page.locator(".tokens li", { hasText: `…${token.slice(-4)}` });

  await page.goto("/account");
  const [used, unused] = [await makeToken(), await makeToken()];
  assert.equal(await status(used), 200);
  await page.reload();
  assert.match(await rowOf(used).innerText(), /backup.*Last used \d{4}-/s);
  assert.match(await rowOf(unused).innerText(), /backup.*Never used/s);
  await look(page, "tokens");

  await follow(rowOf(used), "Revoke");
  await see(page, `“backup” (…${used.slice(-4)})`);
  await follow(page, "Keep it");
  assert.equal(await status(used), 200);
  await follow(rowOf(used), "Revoke");
  await press(page, "Revoke");
  await see(page, "The token is revoked");
  assert.deepEqual([await status(used), await status(unused)], [401, 200]);
});

test("a cover is not in the browser's cache after signing out", async () => {
  const user = await site.newUser();
  await user.finished(await user.upload("imports", isbn(UNKNOWN + 1)));
  const page = await site.open({ user });
  const coverStatus = (cache) =>
    page.evaluate(
      ([address, cache]) => fetch(address, { cache }).then(async (reply) => (await reply.blob()) && reply.status),
      [`/api/v1/books/${isbn(UNKNOWN + 1)}/cover`, cache],
    );
  while ((await coverStatus("reload")) === 404) await page.waitForTimeout(50);
  assert.equal(await coverStatus("default"), 200);
  await follow(page, "Account");
  await press(page, "Sign out");
  await page.waitForURL(/sign-in/);
  assert.equal(await coverStatus("force-cache"), 401);
});
