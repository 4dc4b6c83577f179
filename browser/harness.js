// What the browser tests share: a server and a Chromium for each file, users, and the checks that every page must pass.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, afterEach, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { startSite } from "./site.js";

export const PASSWORD = "a long password";
const WIDE = { width: 1200, height: 860 };
const NARROW = { width: 320, height: 640 };
/** The sizes of text, in percent, at which a narrow page must not scroll sideways. */
const TEXT_SIZES = [100, 130, 200];
const TIMEOUT_MS = 30_000;
const POLL_MS = 50;
/** Where a reused page waits between tests. It does nothing by itself, and gives Back a page of the site to find. */
const RESTING_PAGE = "/sign-in?resting";

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const follow = (page, name) => page.getByRole("link", { name }).first().click();
export const see = (page, text) => page.getByText(text).first().waitFor();

async function assertAccessible(page, name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const findings = serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
  assert.deepEqual(findings, [], `axe on ${name}: ${findings.join("\n")}`);
}

/** Runs in the page. Returns nothing if it fits the screen, and otherwise what sticks out. */
function findOverflow() {
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth <= clientWidth) return null;
  const wide = [...document.querySelectorAll("body *")].filter((at) => at.getBoundingClientRect().right > clientWidth);
  return `${scrollWidth} px: ${wide.slice(0, 5).map((element) => element.cloneNode().outerHTML)}`;
}

/** Checks a page wide and light, and then narrow and dark. Its pictures go to target/screenshots. */
export async function look(page, name) {
  const shoot = (view) => page.screenshot({ path: `target/screenshots/${name}-${view}.png`, caret: "initial" });
  const setTextSize = (size) => page.evaluate((size) => (document.documentElement.style.fontSize = size), size);
  await page.waitForLoadState();
  await shoot("wide");
  await assertAccessible(page, `${name}, light`);
  await page.setViewportSize(NARROW);
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot("narrow");
  await assertAccessible(page, `${name}, dark`);
  for (const size of TEXT_SIZES) {
    await setTextSize(`${size}%`);
    const overflow = await page.evaluate(findOverflow);
    assert.equal(overflow, null, `${name} is too wide with text at ${size}%: ${overflow}`);
  }
  await shoot("large-text");
  await setTextSize("");
  await page.setViewportSize(WIDE);
  await page.emulateMedia({ colorScheme: "light" });
}

/** Makes an account with a password, and returns it with its calls to the API. */
async function newUser(site, name) {
  const token = (await site.haul("user", "add", name)).trim();
  const link = (await site.haul("user", "link", name)).trim();
  const body = new URLSearchParams({ password: PASSWORD });
  assert.equal((await fetch(link, { method: "POST", body, redirect: "manual" })).status, 303);

  const api = (path, init) =>
    fetch(`${site.url}/api/v1${path}`, { ...init, headers: { authorization: `Bearer ${token}`, ...init?.headers } });

  async function upload(kind, text, fileName = "list.csv") {
    const body = new FormData();
    body.set("file", new Blob([text]), fileName);
    const reply = await api(`/${kind}`, { method: "POST", body });
    assert.equal(reply.status, 202, await reply.clone().text());
    return (await reply.json()).id;
  }

  async function until(id, holds) {
    for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(POLL_MS)) {
      const job = await (await api(`/jobs/${id}`)).json();
      if (holds(job)) return job;
      assert.ok(Date.now() < deadline, `the job has not come so far: ${JSON.stringify(job)}`);
    }
  }

  const finished = (id) => until(id, (job) => job.state === "finished");
  return { name, password: PASSWORD, token, api, upload, until, finished };
}

/** Starts a server and a browser before the file's tests. What it returns is filled in by then. */
export function useSite() {
  const site = {};
  const complaints = [];
  const reused = new Map();
  let browser;
  let userCount = 0;
  let contextsOfTest = [];

  site.newUser = (name = `reader ${++userCount}`) => newUser(site, name);

  /** Signs the page's browser in, without touching the page. */
  site.signIn = async (page, { name, password }) => {
    const reply = await page.request.post(`${site.url}/sign-in`, { form: { name, password }, maxRedirects: 0 });
    assert.equal(reply.status(), 303);
  };

  /** Ends the session on the server, and leaves the browser with its cookie. */
  site.endSession = async (page) => {
    const session = (await page.context().cookies()).find(({ name }) => name === "haul_session");
    const headers = { cookie: `${session.name}=${session.value}` };
    const account = await (await fetch(`${site.url}/account`, { headers })).text();
    const body = new URLSearchParams({ key: account.match(/name="key" value="(\w+)"/)[1] });
    const reply = await fetch(`${site.url}/sign-out`, { method: "POST", headers, body, redirect: "manual" });
    assert.equal(reply.status, 303);
  };

  /** Keeps a live page from noticing that its session has ended, so that a button is the first to find out. */
  site.cutLiveUpdates = (page) =>
    page.route("**", (held) => {
      const request = held.request();
      const isUpdate = request.method() === "GET" && ["fetch", "eventsource"].includes(request.resourceType());
      return isUpdate ? held.abort() : held.continue();
    });

  /** A page in a browser of its own, which is closed after the test unless `isKept` is set. */
  site.open = async ({ user, isKept, ...options } = {}) => {
    const context = await browser.newContext({ baseURL: site.url, viewport: WIDE, ...options });
    context.setDefaultTimeout(TIMEOUT_MS);
    if (!isKept) contextsOfTest.push(context);
    context.on("weberror", (error) => complaints.push(error.error().message));
    context.on("console", (line) => line.text().includes("Content Security Policy") && complaints.push(line.text()));
    context.on("request", (request) => request.url().startsWith(site.url) || complaints.push(request.url()));
    const page = await context.newPage();
    if (user) {
      await site.signIn(page, user);
      await page.goto("/");
    }
    return page;
  };

  /** Like `open`, but empties and reuses one page for each setting. That is far quicker for a table of many tests. */
  site.reopen = async ({ user, javaScriptEnabled = true } = {}) => {
    if (!reused.has(javaScriptEnabled)) {
      reused.set(javaScriptEnabled, await site.open({ isKept: true, javaScriptEnabled }));
      await reused.get(javaScriptEnabled).goto(RESTING_PAGE);
    }
    const page = reused.get(javaScriptEnabled);
    await page.unrouteAll();
    await page.context().clearCookies();
    if (user) await site.signIn(page, user);
    return page;
  };

  before(async () => {
    Object.assign(site, await startSite());
    const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
    // Chromium's own calls home find no host.
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-gpu"];
    browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath.find(existsSync), args });
  });

  afterEach(async () => {
    // A live page would reload itself during the next test, once its session or its job is gone.
    for (const page of reused.values()) {
      if (page.url() !== site.url + RESTING_PAGE) await page.goto(RESTING_PAGE);
    }
    await Promise.all(contextsOfTest.map((context) => context.close()));
    contextsOfTest = [];
    assert.deepEqual(complaints.splice(0), []);
  });

  after(async () => {
    await browser?.close();
    await site.stop?.();
  });

  return site;
}
