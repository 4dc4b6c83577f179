// What holds for every page: axe finds nothing serious, it fits a phone, and its buttons outlast the session.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { follow, look, press, see, useSite } from "./harness.js";
import { assertIsAt, routesFor } from "./routes.js";
import { UNKNOWN, isbn } from "./site.js";

const site = useSite();
const EVENT_STREAMS = ["/jobs/events", "/jobs/{id}/rows/events"];

/** One user with a job of each kind, which all tests share and none changes. */
let made;
const shared = () => (made ??= makeUserWithJobs());

async function makeUserWithJobs() {
  const user = await site.newUser("Wolfeschlegelsteinhausenbergerdorff");
  const rows = [`Found,${isbn(1)},read`, `Rare,${isbn(UNKNOWN)},`, "Walden,,"];
  const books = await user.upload("imports", ["Title,ISBN13,Exclusive Shelf", ...rows].join("\n"));
  const urls = (...paths) => paths.map((path) => site.originUrl + path).join("\n");
  const files = await user.upload("downloads", urls("/files/a.txt", "/gone.zip"));
  await Promise.all([books, files].map(user.finished));
  const [running, paused, cancelled] = await Promise.all(
    [1, 2, 3].map((n) => user.upload("downloads", urls(`/silent/${n}`))),
  );
  await user.api(`/jobs/${paused}/pause`, { method: "POST" });
  await user.api(`/jobs/${cancelled}/cancel`, { method: "POST" });
  const [token] = (await (await user.api("/tokens")).json()).tokens;
  const link = (await site.haul("user", "link", user.name)).trim();
  return { user, books, files, running, paused, cancelled, token, link };
}

/** Each page's route and, unless that is its address too, how to get one. */
const PAGES = {
  "sign-in": { route: "/sign-in", needsNoSession: true },
  welcome: { route: "/welcome/{secret}", needsNoSession: true, address: ({ link }) => link },
  "upload-books": { route: "/" },
  "upload-files": { route: "/", address: () => "/?files" },
  jobs: { route: "/jobs" },
  import: { route: "/jobs/{id}", address: ({ books }) => `/jobs/${books}` },
  download: { route: "/jobs/{id}", address: ({ files }) => `/jobs/${files}` },
  running: { route: "/jobs/{id}", address: ({ running }) => `/jobs/${running}` },
  paused: { route: "/jobs/{id}", address: ({ paused }) => `/jobs/${paused}` },
  cancelled: { route: "/jobs/{id}", address: ({ cancelled }) => `/jobs/${cancelled}` },
  cancel: { route: "/jobs/{id}/cancel", address: ({ paused }) => `/jobs/${paused}/cancel` },
  delete: { route: "/jobs/{id}/delete", address: ({ files }) => `/jobs/${files}/delete` },
  warnings: { route: "/jobs/{id}/warnings", address: ({ files }) => `/jobs/${files}/warnings` },
  "failed-books": { route: "/jobs/{id}/rows", address: ({ books }) => `/jobs/${books}/rows` },
  "failed-files": { route: "/jobs/{id}/rows", address: ({ files }) => `/jobs/${files}/rows` },
  "saved-files": { route: "/jobs/{id}/rows", address: ({ files }) => `/jobs/${files}/rows?state=done` },
  library: { route: "/library" },
  book: { route: "/library/{isbn}", address: () => `/library/${isbn(1)}` },
  "take-out": { route: "/library/{isbn}/remove", address: () => `/library/${isbn(1)}/remove` },
  account: { route: "/account" },
  revoke: { route: "/account/tokens/{id}", address: ({ token }) => `/account/tokens/${token.id}` },
  save: { route: "/save", startsDownload: true, address: () => "/save?file=/api/v1/books.csv" },
};

async function openPage({ route, address, needsNoSession, startsDownload }) {
  const things = await shared();
  const page = await site.reopen({ user: needsNoSession ? undefined : things.user });
  const download = startsDownload && page.waitForEvent("download");
  assert.equal((await page.goto(address?.(things) ?? route)).status(), 200);
  await download;
  assertIsAt(page.url(), route);
  return page;
}

/** Presses each button of a form, each link that looks like a button, and each link to a file, with no session. */
async function assertButtonsLeadThroughSignIn(page) {
  const address = page.url();
  const context = page.context();
  const cookies = await context.cookies();
  const buttons = page
    .locator('button:not([type=button]), a.button, a[href^="/api/"]:not([href$=".json"])')
    .locator("visible=true");
  const unfold = () =>
    page.evaluate(() => {
      for (const details of document.querySelectorAll("details")) details.open = true;
      for (const form of document.forms) form.noValidate = true;
    });
  await site.cutLiveUpdates(page);
  await unfold();
  for (const [at, label] of (await buttons.allInnerTexts()).entries()) {
    await context.clearCookies();
    await buttons.nth(at).click();
    await page.waitForURL((url) => url.pathname === "/sign-in");
    const next = new URL(page.url()).searchParams.get("next");
    await context.addCookies(cookies);
    assert.equal(next === null, label === "Sign out", label);
    const reply = await page.request.get(next ?? "/");
    assert.deepEqual([reply.status(), reply.headers()["content-type"]], [200, "text/html; charset=utf-8"], label);
    await page.goto(address);
    await unfold();
  }
}

test("every route that has a page is in the table", () => {
  const routes = new Set([...Object.values(PAGES).map((page) => page.route), ...EVENT_STREAMS]);
  assert.deepEqual([...routes].sort(), routesFor("get"));
});

for (const [name, entry] of Object.entries(PAGES)) {
  test(`${name} passes axe, fits a phone, and leads through signing in from every button`, async () => {
    const page = await openPage(entry);
    await look(page, `page-${name}`);
    // The page that starts a download is itself the end of that way, as a test below shows.
    if (!entry.needsNoSession && !entry.startsDownload) await assertButtonsLeadThroughSignIn(page);
  });
}

async function signIn(page, { name, password }) {
  await page.getByLabel("Name").fill(name);
  await page.locator("[name=password]").fill(password);
  await press(page, "Sign in");
}

test("signing in leads where the user was going, even after a wrong password", async () => {
  const { user } = await shared();
  const page = await site.reopen();
  await page.goto("/library?shelf=read&q=a+b");
  await signIn(page, { ...user, password: "a wrong password" });
  await page.getByRole("alert").waitFor();
  await look(page, "wrong-password");
  await signIn(page, user);
  await page.waitForURL("/library?shelf=read&q=a+b");
});

test("an export with an ended session is saved after signing in, and leads back", async () => {
  const { user } = await shared();
  const page = await openPage(PAGES.library);
  await site.endSession(page);
  await follow(page, "Export CSV");
  const [saved] = await Promise.all([page.waitForEvent("download"), signIn(page, user)]);
  assert.ok(readFileSync(await saved.path(), "utf8").includes(isbn(1)));
  await follow(page, "Go on where you were");
  await page.waitForURL("/library");
});

test("an error has a plain heading, the menu and a way on", async () => {
  const page = await openPage(PAGES.jobs);
  const errors = [
    { address: "/nowhere", status: 404, heading: "There is nothing here", wayOn: "Go to the start" },
    { address: "/welcome/spent", status: 410, heading: "This link no longer works", wayOn: "Go to the start" },
    { address: "/jobs/0123", status: 404, heading: "There is nothing here", wayOn: "See your jobs" },
    { address: "/api/v1/jobs/0123/archive", status: 404, heading: "There is nothing here", wayOn: "See your jobs" },
    { address: "/library/123", status: 404, heading: "There is nothing here", wayOn: "Go to your library" },
    {
      address: "/account/tokens/x",
      status: 400,
      heading: "This address is not quite right",
      wayOn: "Go to your account",
    },
  ];
  for (const { address, status, heading, wayOn } of errors) {
    assert.equal((await page.goto(address)).status(), status, address);
    assert.equal(await page.getByRole("heading").innerText(), heading);
    assert.equal(await page.getByRole("navigation").getByRole("link").count(), 4);
    assert.equal(await page.locator("main .button").innerText(), wayOn);
    assert.doesNotMatch(await page.locator("main").innerText(), /parse|deserialize|Bad Request|Not Found/i);
  }
  await look(page, "error");
});

test("a trailing slash, a bad value in a query and a form's address all lead to a page", async () => {
  const { paused, books } = await shared();
  const page = await openPage(PAGES.jobs);
  const headings = {
    "/jobs/": "Your jobs",
    "/library/?page=abc": "Your library",
    "/library?page=-1&sort=nonsense&page=2&job=x": "Your library",
    [`/jobs/${books}/rows?state=nonsense`]: "Failed rows",
    [`/jobs/${books}/rows/2`]: "Failed rows",
    [`/jobs/${paused}/resume`]: "list.csv",
    "/imports": "Bring your books",
    "/downloads": "Download a list of files",
    "/account/tokens": "Wolfe",
    "/sign-out": "Wolfe",
  };
  for (const [address, heading] of Object.entries(headings)) {
    assert.equal((await page.goto(address)).status(), 200, address);
    await see(page.getByRole("heading", { level: 1 }), heading);
  }
});
