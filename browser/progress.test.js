// What a job's page and the list of jobs say, and that their live updates stay out of the user's way.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, before, test } from "node:test";

import { follow, look, press, see, useSite } from "./harness.js";
import { UNKNOWN, isbn } from "./site.js";

const MIB = 1 << 20;
const site = useSite();

/** The paths under /held/ that may be answered, and the replies that wait for that. */
const released = new Set();
const held = new Map();
/** /big.bin has 4 MiB, of which it sends this many bytes and then falls silent. */
const BIG_SENT = 1.8 * MIB;

const files = createServer((request, reply) => {
  if (request.url === "/big.bin") {
    reply.writeHead(200, { "content-length": 4 * MIB }).write(Buffer.alloc(Math.ceil(BIG_SENT), "b"));
  } else if (request.url.endsWith(".xyz")) {
    reply.writeHead(200, { "content-type": "text/html" }).end("<!doctype html><html><title>Moved</title></html>");
  } else if (request.url.startsWith("/download?")) {
    reply.writeHead(200, { "content-disposition": 'attachment; filename="Annual report.txt"' }).end("figures");
  } else if (request.url.startsWith("/gone")) {
    reply.writeHead(404).end();
  } else if (request.url.startsWith("/held/") && !released.has(request.url)) {
    held.set(request.url, reply);
  } else {
    reply.end(request.url);
  }
});
before(() => once(files.listen(0, "127.0.0.1"), "listening"));
after(() => files.close().closeAllConnections());

const list = (...paths) => paths.map((path) => `http://127.0.0.1:${files.address().port}${path}`).join("\n");

function release(path) {
  released.add(path);
  held.get(path)?.end(path);
}

/** Starts a download for a new user, and opens its page. */
async function watch(...paths) {
  const user = await site.newUser();
  const page = await site.open({ user });
  const id = await user.upload("downloads", list(...paths));
  await page.goto(`/jobs/${id}`);
  return { user, page, id };
}

const state = (page, text) => page.locator(".state").getByText(text, { exact: true }).first().waitFor();
const saved = (page, rows) => page.locator("#count-done dd").getByText(String(rows), { exact: true }).waitFor();
/** The shares of the bar that show what is done and what has failed, in percent. */
const bar = (page) =>
  page.locator(".bar progress").evaluateAll((parts) => parts.map((part) => Math.round(part.position * 100)));

test("a big file shows its bytes, speed and time left, then its host's silence, and keeps them when paused", async () => {
  const { page } = await watch("/a.txt", "/big.bin");
  await see(page, /iB\/s · About \d+ seconds? left/);
  await page.locator(".partial").getByText("1.80 MiB of 4.00 MiB").waitFor();
  assert.deepEqual([await page.locator(".percent").innerText(), await bar(page)], ["45%", [45, 0]]);
  assert.equal(await page.locator("#share").innerText(), "45% of 4.00 MiB");
  await look(page, "job-big-file");

  await state(page, "Waiting");
  await see(page, /Nothing has come from 127\.0\.0\.1/);
  await look(page, "job-silent-host");

  await press(page, "Pause");
  await state(page, "Paused");
  assert.deepEqual(await bar(page), [45, 0]);
  const [archive] = await Promise.all([page.waitForEvent("download"), follow(page, "Save all as a ZIP")]);
  assert.match(readFileSync(await archive.path(), "latin1"), /^PK.*a\.txt/s);
});

test("cancelling asks first, and the bar and the state show what was saved, failed and cancelled", async () => {
  const { user, page, id } = await watch("/a.txt", "/gone", "/held/c1", "/held/c2");
  await user.until(id, (job) => job.waiting === 2);
  await follow(page, "Cancel");
  await follow(page, "Keep it");
  await follow(page, "Cancel");
  await look(page, "job-cancel");
  await press(page, "Cancel the job");
  await state(page, "Cancelled");
  assert.deepEqual(await bar(page), [25, 25]);
  assert.equal(await page.locator("#share").innerText(), "25% of 4 rows");
  await page.getByRole("link", { name: "Save all as a ZIP" }).waitFor();
  await look(page, "job-cancelled");

  const body = JSON.stringify({ value: list("/c1") });
  await user.api(`/jobs/${id}/rows/3`, { method: "PUT", headers: { "content-type": "application/json" }, body });
  await user.until(id, (job) => job.done === 2);
  await page.reload();
  await state(page, "Cancelled");

  release("/held/c2");
  await press(page, "Try the rest again");
  await state(page, "Finished, 1 failed");
  assert.deepEqual(await bar(page), [75, 25]);
});

test("an import that finds nothing stays on its page, and says that it has failed", async () => {
  const user = await site.newUser();
  const page = await site.open({ user });
  await page.goto(`/jobs/${await user.upload("imports", isbn(UNKNOWN))}?follow`);
  await state(page, "Failed");
  assert.deepEqual([await page.locator(".percent").innerText(), await bar(page)], ["0%", [0, 100]]);
  await look(page, "job-failed");
});

test("repeats are explained, and the engine's warnings are shown", async () => {
  const pages = Array.from({ length: 11 }, (_, n) => `/${n + 10}.xyz`);
  const { page } = await watch("/a.txt", "/a.txt", ...pages);
  await state(page, "Finished");
  await see(page, "1 row repeats an earlier one");
  await see(page, /10\.xyz is .* and perhaps not the file/);
  await look(page, "job-warnings");
  await follow(page, "See all warnings");
  await see(page, "20.xyz is");
  await look(page, "warnings");
});

test("the form offers the names that servers suggest", async () => {
  const page = await site.open({ user: await site.newUser() });
  await page.goto("/?files");
  await page.getByLabel("Or paste").fill(list("/download?id=1"));
  await page.getByLabel("Use the names that servers suggest").check();
  await press(page, "Download files");
  const [file] = await Promise.all([page.waitForEvent("download"), follow(page, "Annual report.txt")]);
  assert.equal(file.suggestedFilename(), "Annual report.txt");
});

test("a page says when its server is down or hangs, and goes on when it is back", async () => {
  const { page } = await watch("/a.txt", "/held/o1", "/held/o2");
  const notice = page.getByRole("alert").getByText("The server is not answering");
  await saved(page, 1);
  await site.whileDown(async () => {
    await notice.waitFor();
    await state(page, "Unknown");
    await look(page, "job-offline");
    release("/held/o1");
  });
  await saved(page, 2);
  assert.equal(await notice.count(), 0);

  await site.whileHung(() => notice.waitFor());
  release("/held/o2");
  await state(page, "Finished");
  assert.equal(await notice.count(), 0);
});

test("the list of jobs is live, and tells pastes apart", async () => {
  const user = await site.newUser();
  const page = await site.open({ user });
  await page.goto("/jobs");
  await see(page, "Nothing yet");
  for (const [kind, text] of [
    ["imports", [isbn(1), isbn(2), isbn(1)].join("\n")],
    ["downloads", list("/gone.pdf")],
    ["downloads", list("/notes.txt", "/held/l1")],
  ]) {
    const body = new FormData();
    body.set("text", text);
    await user.api(`/${kind}`, { method: "POST", body });
  }
  await see(page, "1 of 2 rows saved");
  await see(page, "3 of 3 rows found, 1 repeated");
  const titles = (await page.locator(".job > a").allInnerTexts()).map((title) => title.replace(/ from .*/, ""));
  assert.deepEqual(titles, ["notes.txt and l1", "gone.pdf", `${isbn(1)}, ${isbn(2)} and 1 more`]);
  await look(page, "jobs-live");
  release("/held/l1");
  await see(page, "2 of 2 rows saved");
});

test("a link stays under the pointer while the page changes, and gets its click", async () => {
  const { page } = await watch("/first.txt", "/held/p1", "/held/p2");
  const link = page.getByRole("link", { name: "first.txt" });
  await link.hover();
  const box = await link.boundingBox();
  await page.mouse.down();
  // The list would grow above the link, and a notice of the host's silence would push it all down.
  release("/held/p1");
  await saved(page, 2);
  await page.locator("#reason").waitFor({ state: "attached" });
  const { y, ...rest } = await link.boundingBox();
  assert.deepEqual({ ...rest, y: box.y }, box);
  // Chromium rounds each held height to 1/64 of a pixel.
  assert.ok(Math.abs(y - box.y) < 0.1, `it has moved from ${box.y} to ${y}`);
  const [file] = await Promise.all([page.waitForEvent("download"), page.mouse.up()]);
  assert.equal(file.suggestedFilename(), "first.txt");
  await page.getByRole("link", { name: "p1" }).waitFor();
});

test("the focus and a selection outlast an update, which is made up for when they leave", async () => {
  const { page } = await watch("/first.txt", "/held/f1", "/held/f2");
  await saved(page, 1);
  await page.getByRole("button", { name: "Pause" }).focus();
  await page.locator("#count-done dd").evaluate((count) => getSelection().selectAllChildren(count));
  release("/held/f1");
  release("/held/f2");
  await state(page, "Finished");
  const inUse = () => [document.activeElement.textContent, getSelection().toString()];
  assert.deepEqual(await page.evaluate(inUse), ["Pause", "1"]);

  await page.getByRole("heading", { level: 1 }).click();
  await saved(page, 3);
  await page.getByRole("button", { name: "Pause" }).waitFor({ state: "detached" });
});

test("typed text outlasts an update that changes or removes its field", async () => {
  const page = await site.open({ user: await site.newUser() });
  await page.goto("/?files");
  const render = (fields) =>
    page.evaluate(async (fields) => {
      const inputs = Object.entries(fields).map(
        ([id, value]) => `<p id="row-${id}"><input id="${id}" value="${value}">`,
      );
      const html = `<div id="messages" data-live>${inputs.join("")}</div>`;
      document.getElementById("messages").dataset.live = "";
      (await import("/assets/live.js")).show(new DOMParser().parseFromString(html, "text/html"));
    }, fields);
  await render({ a: "old", b: "old", c: "old", d: "old" });
  await page.locator("#a").fill("typed");
  await page.locator("#b").fill("typing");
  await render({ c: "new", b: "new" });
  await page.keyboard.type(" on");
  const values = await page.locator("#messages input").evaluateAll((all) => all.map((at) => `${at.id}: ${at.value}`));
  assert.deepEqual(values, ["a: typed", "c: new", "b: typing on"]);
});
