// The pages in a real Chromium, as one visit from the first account on. Pictures of them go to target/screenshots.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { chromium } from "playwright-core";

import { MARKUP, UNKNOWN, isbn, startSite } from "./site.js";

const WIDE = { width: 1200, height: 860 };
const NARROW = { width: 360, height: 740 };
const PASSWORD = "a long password";

let site, browser, page;
const complaints = [];

async function open(options) {
  const opened = await browser.newPage({ viewport: WIDE, ...options });
  opened.on("pageerror", (error) => complaints.push(error.message));
  opened.on("console", (line) => line.text().includes("Content Security Policy") && complaints.push(line.text()));
  opened.on("request", (request) => request.url().startsWith(site.url) || complaints.push(request.url()));
  return opened;
}

/** Takes the page wide and light, then narrow and dark, where it must not scroll sideways. */
async function look(name) {
  await page.screenshot({ path: `target/screenshots/${name}-wide.png` });
  await page.setViewportSize(NARROW);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.screenshot({ path: `target/screenshots/${name}-narrow.png` });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
  await page.setViewportSize(WIDE);
  await page.emulateMedia({ colorScheme: "light" });
}

const press = (name, on = page) => on.getByRole("button", { name, exact: true }).click();
const follow = (name) => page.getByRole("link", { name }).first().click();
const see = (text, on = page) => on.getByText(text).first().waitFor();

before(async () => {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  site = await startSite();
  // Chromium's own calls home find no host.
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath.find(existsSync), args });
  page = await open();
});

afterEach(() => assert.deepEqual(complaints.splice(0), []));

after(async () => {
  await browser?.close();
  await site?.stop();
});

test("the printed link makes the first account, by keyboard, once", async () => {
  await page.goto(site.link);
  await look("welcome");
  await page.keyboard.type("reader");
  await page.keyboard.press("Tab");
  await page.keyboard.type(`${PASSWORD}\n`);
  await see("Bring your books");
  await look("upload");
  await page.goto(site.link);
  await see("This link has been used");
  await look("trouble");
});

test("a list that cannot be used is refused, and what was pasted is kept", async () => {
  await page.goto(site.url);
  await page.getByLabel("Or paste").fill("no numbers </textarea> here");
  await press("Import books");
  assert.match(await page.getByRole("alert").innerText(), /no row has a usable ISBN/);
  assert.equal(await page.getByLabel("Or paste").inputValue(), "no numbers </textarea> here");
});

test("an upload shows a bar that moves and why it waits, and ends on the library", async () => {
  const shelves = ["read", "to-read", "read", "currently-reading", "read"];
  const rows = Array.from({ length: 600 }, (_, n) => `Book,${isbn(n)},${shelves[n % 5]},${[5, 0, 4, 0, 3][n % 5]}`);
  const odd = [`Odd,${isbn(UNKNOWN + 1)},,`, `A rare one,${isbn(UNKNOWN)},,`, "An e-book,,,", "Rounded,9.78031E+12,,"];
  const buffer = Buffer.from(["Title,ISBN13,Exclusive Shelf,My Rating", ...odd, ...rows].join("\n"));
  await page.goto(site.url);
  await page.getByLabel("Choose or drop").setInputFiles({ name: "my-books.csv", mimeType: "text/csv", buffer });
  await press("Import books");

  await page.waitForURL(/follow/);
  const bar = await page.locator("#bar").elementHandle();
  for (const rows of [100, 260]) await page.waitForFunction(([bar, rows]) => bar.value > rows, [bar, rows]);
  await see("Just found");
  await look("progress");
  site.state.isBusy = true;
  await see("Open Library is busy");
  await look("waiting");
  await press("Pause");
  site.state.isBusy = false;
  await press("Resume");

  await page.waitForURL(/library/);
  await see("601 of 604 rows imported");
  await look("library");
});

test("a failed row is corrected and tried again", async () => {
  await follow("See the 3 failed rows");
  await page.getByLabel("ISBN for line 4").fill("9780306406158");
  await page.keyboard.press("Enter");
  await see("has a wrong digit");
  await look("failed");
  await page.getByLabel("ISBN for line 4").fill("0-306-40615-2");
  await page.keyboard.press("Enter");
  await see("2 failed rows");
  await follow("my-books.csv");
  await see("Go to your library");
  await follow("Go to your library");
  await see("602 books");
});

test("the library is paged, searched and exported, and a title stays text", async () => {
  await follow("Next");
  await see("Page 2 of 11");
  await page.getByRole("searchbox").fill("miserables hugo");
  await press("Search");
  await follow("Les Misérables");
  await see("Take out of my library");
  await look("book");

  await page.goto(`${site.url}/library?q=onerror`);
  assert.equal(await page.locator(".books strong").innerText(), MARKUP);
  await page.waitForFunction(() => document.querySelector("img.cover")?.naturalWidth === 2);
  const [saved] = await Promise.all([page.waitForEvent("download"), follow("Export CSV")]);
  assert.equal(
    readFileSync(await saved.path(), "utf8")
      .trim()
      .split("\n").length,
    2,
  );
});

test("a download job ends on its files, which are saved and not shown", async () => {
  await page.goto(`${site.url}/?files`);
  const paths = ["/files/page.html", "/files/report.pdf", "/gone.zip"];
  await page.getByLabel("Or paste").fill(paths.map((path) => site.originUrl + path).join("\n"));
  await press("Download files");
  await see("Finished");
  await look("download");
  const [file] = await Promise.all([page.waitForEvent("download"), follow("page.html")]);
  assert.match(readFileSync(await file.path(), "utf8"), /<script>.*page.html$/);
  const [archive] = await Promise.all([page.waitForEvent("download"), follow("Save all as a ZIP")]);
  assert.equal(readFileSync(await archive.path(), "latin1").slice(0, 2), "PK");

  await follow("Jobs");
  await look("jobs");
  await follow("Pasted text");
  await follow("Delete");
  await look("delete");
  await press("Delete");
  await see("Your jobs");
  assert.equal(await page.locator(".job").count(), 1);
});

test("a token is made and revoked, the password is changed, and signing out ends the session", async () => {
  await follow("Account");
  await page.getByLabel("What the token is for").fill("a script");
  await press("Make a token");
  const headers = { authorization: `Bearer ${await page.locator(".token").innerText()}` };
  const status = async () => (await fetch(`${site.url}/api/v1/jobs`, { headers })).status;
  assert.equal(await status(), 200);
  await look("account");
  await press("Revoke");
  await page.getByLabel("Current password").fill(PASSWORD);
  await page.getByLabel("New password").fill(`${PASSWORD}!`);
  await press("Change the password");
  await see("Your password is changed");
  assert.equal(await status(), 401);
  await press("Sign out");
  await page.goto(`${site.url}/library`);
  await page.waitForURL(/sign-in/);
  await look("sign-in");
});

test("without JavaScript an import still ends on the library", async () => {
  const plain = await open({ javaScriptEnabled: false });
  await plain.goto(site.url);
  await plain.getByLabel("Name").fill("reader");
  await plain.getByLabel("Password").fill(`${PASSWORD}!`);
  await press("Sign in", plain);
  await plain.getByLabel("Or paste").fill(Array.from({ length: 100 }, (_, n) => isbn(1000 + n)).join("\n"));
  await press("Import books", plain);
  await plain.waitForURL(/library/);
  await see("100 of 100 rows imported", plain);
});
