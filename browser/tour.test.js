// One visit, from the first account on. Each test goes on where the one before it has stopped.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { PASSWORD, follow, look, press, see, useSite } from "./harness.js";
import { MARKUP, UNKNOWN, isbn } from "./site.js";

const site = useSite();
let page;

test("the printed link makes the first account, by keyboard, once", async () => {
  page = await site.open({ isKept: true });
  await page.goto(site.link);
  await look(page, "welcome");
  await page.keyboard.type("reader");
  await page.keyboard.press("Tab");
  await page.keyboard.type(`${PASSWORD}\n`);
  await see(page, "Bring your books");
  await look(page, "upload");
  await page.goto(site.link);
  await see(page, "This link has been used");
  await look(page, "trouble");
});

test("a list that cannot be used is refused, and what was pasted is kept", async () => {
  await page.goto(site.url);
  await page.getByLabel("Or paste").fill("no numbers </textarea> here");
  await press(page, "Import books");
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
  await press(page, "Import books");

  await page.waitForURL(/follow/);
  const bar = await page.getByRole("progressbar", { name: "Share found" }).elementHandle();
  for (const rows of [100, 260]) await page.waitForFunction(([bar, rows]) => bar.value > rows, [bar, rows]);
  await see(page, "Just found");
  await look(page, "progress");
  site.state.isBusy = true;
  await see(page, "Open Library is busy");
  await look(page, "waiting");
  await press(page, "Pause");
  site.state.isBusy = false;
  await press(page, "Resume");

  await page.waitForURL(/library/);
  await see(page, "601 of 604 rows imported");
  await look(page, "library");
});

test("a failed row is corrected and tried again", async () => {
  await follow(page, "See the 3 failed rows");
  await page.getByLabel("ISBN for line 4").fill("9780306406158");
  await page.keyboard.press("Enter");
  await see(page, "has a wrong digit");
  await look(page, "failed");
  await page.getByLabel("ISBN for line 4").fill("0-306-40615-2");
  await page.keyboard.press("Enter");
  await see(page, "1 fixed, 2 failed");
  await follow(page, "my-books.csv");
  await see(page, "Go to your library");
  await follow(page, "Go to your library");
  await see(page, "602 books");
});

test("the library is paged, searched and exported, and a title stays text", async () => {
  await follow(page, "Next");
  await see(page, "Page 2 of 11");
  await page.getByRole("searchbox").fill("miserables hugo");
  await press(page, "Search");
  await follow(page, "Les Misérables");
  await see(page, "Take out of my library");
  await look(page, "book");

  await page.goto(`${site.url}/library?q=onerror`);
  assert.equal(await page.locator(".books strong").innerText(), MARKUP);
  await page.waitForFunction(() => document.querySelector("img.cover")?.naturalWidth === 2);
  const [saved] = await Promise.all([page.waitForEvent("download"), follow(page, "Export CSV")]);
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
  await press(page, "Download files");
  await see(page, "Finished");
  await look(page, "download");
  const [file] = await Promise.all([page.waitForEvent("download"), follow(page, "page.html")]);
  assert.match(readFileSync(await file.path(), "utf8"), /<script>.*page.html$/);
  const [archive] = await Promise.all([page.waitForEvent("download"), follow(page, "Save all as a ZIP")]);
  assert.equal(readFileSync(await archive.path(), "latin1").slice(0, 2), "PK");

  await follow(page, "Jobs");
  await look(page, "jobs");
  await follow(page, "page.html, report.pdf and 1 more");
  await follow(page, "Delete");
  await look(page, "delete");
  await press(page, "Delete");
  await see(page, "Your jobs");
  assert.equal(await page.locator(".job").count(), 1);
});

test("a token is made and revoked, the password is changed, and signing out ends the session", async () => {
  await follow(page, "Account");
  await page.getByLabel("What the token is for").fill("a script");
  await press(page, "Make a token");
  const headers = { authorization: `Bearer ${await page.locator(".token").innerText()}` };
  const status = async () => (await fetch(`${site.url}/api/v1/jobs`, { headers })).status;
  assert.equal(await status(), 200);
  await look(page, "account");
  await follow(page, "Revoke");
  await press(page, "Revoke");
  await page.getByLabel("Current password").fill(PASSWORD);
  await page.getByLabel("New password").fill(`${PASSWORD}!`);
  await press(page, "Change the password");
  await see(page, "Your password is changed");
  assert.equal(await status(), 401);
  await press(page, "Sign out");
  await page.goto(`${site.url}/library`);
  await page.waitForURL(/sign-in/);
  await look(page, "sign-in");
});

test("without JavaScript an import still ends on the library", async () => {
  const plain = await site.open({ javaScriptEnabled: false });
  await plain.goto(site.url);
  await plain.getByLabel("Name").fill("reader");
  await plain.getByLabel("Password").fill(`${PASSWORD}!`);
  await press(plain, "Sign in");
  await plain.getByLabel("Or paste").fill(Array.from({ length: 100 }, (_, n) => isbn(1000 + n)).join("\n"));
  await press(plain, "Import books");
  await plain.waitForURL(/library/);
  await see(plain, "100 of 100 rows imported");
});
