// The table of failed rows: corrections, their results, and matches by title and author.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { look, press, see, useSite } from "./harness.js";
import { MARKUP, UNKNOWN, isbn } from "./site.js";

const site = useSite();

const MISTYPED = "9780306406158";

const field = (page, label) => page.getByLabel(label, { exact: true });
const rowOf = (page, line) => page.getByRole("row").filter({ has: page.getByText(`Line ${line}`, { exact: true }) });
const seeResult = (page, line, result) => rowOf(page, line).getByText(result, { exact: true }).waitFor();
const topOf = async (locator) => (await locator.boundingBox()).y;
const booksWithoutIsbn = (count) => ["Title,ISBN", ...Array.from({ length: count }, (_, n) => `Book ${n + 1},`)];

/** Uploads a list, and opens its failed rows once it has ended. */
async function openTable(kind, lines, options) {
  const user = await site.newUser();
  const id = await user.upload(kind, lines.join("\n"));
  await user.finished(id);
  const page = await site.open({ user, ...options });
  await page.goto(`/jobs/${id}/rows`);
  const rows = async () => (await (await user.api(`/jobs/${id}/rows`)).json()).rows;
  return { user, id, page, rows };
}

test("all corrections are sent together, and each shows its result in its row", async () => {
  const { page, rows } = await openTable("imports", [...booksWithoutIsbn(3), `Rare,${isbn(UNKNOWN)}`]);
  await field(page, "ISBN for line 2").fill(isbn(100));
  await field(page, "ISBN for line 3").fill(isbn(UNKNOWN));
  await field(page, "ISBN for line 5").fill(MISTYPED);
  site.state.isBusy = true;
  await press(page, "Try all again");
  await seeResult(page, 2, "Waiting");
  await field(page, "ISBN for line 4").fill("978-half");
  site.state.isBusy = false;

  await seeResult(page, 2, "Fixed");
  await seeResult(page, 3, "Failed again");
  await seeResult(page, 3, "Not found at Open Library.");
  await seeResult(page, 4, "Not sent yet");
  await seeResult(page, 5, "Correction refused");
  const refusal = await field(page, "ISBN for line 5").getAttribute("aria-describedby");
  assert.match(await page.locator(`#${refusal}`).innerText(), /has a wrong digit/);
  assert.ok(await field(page, "ISBN for line 4").evaluate((input) => input === document.activeElement));
  assert.equal((await rows())[3].value, isbn(UNKNOWN));
  await look(page, "mending-books");

  await page.reload();
  await seeResult(page, 2, "Fixed");
  assert.equal(await field(page, "ISBN for line 4").inputValue(), "978-half");
  assert.equal(await field(page, "ISBN for line 5").inputValue(), MISTYPED);
});

test("typing is kept across pages of rows, and sending does not move the page", async () => {
  const { page } = await openTable("imports", booksWithoutIsbn(120));
  await field(page, "ISBN for line 40").fill(isbn(200));
  await press(page, "Next rows");
  await see(page, "51–100 of 120");
  await field(page, "ISBN for line 79").fill(isbn(201));
  const typedLast = field(page, "ISBN for line 80");
  await typedLast.fill(MISTYPED);
  const top = await topOf(typedLast);
  await page.keyboard.press("Enter");
  await see(page, "1 refused, 2 fixed, 117 failed");
  const shift = (await topOf(typedLast)) - top;
  assert.ok(Math.abs(shift) < 2, `the field has moved by ${shift} px`);
  await page.screenshot({ path: "target/screenshots/mending-scrolled.png" });

  await press(page, "Previous rows");
  await seeResult(page, 40, "Fixed");
  await press(page, "Go to the refused row");
  assert.equal(await typedLast.inputValue(), MISTYPED);
});

test("without JavaScript typing is kept too, and the page comes back to the row", async () => {
  const { user, id, page } = await openTable("imports", booksWithoutIsbn(120), { javaScriptEnabled: false });
  await field(page, "ISBN for line 40").fill(isbn(300));
  await press(page, "Next rows");
  await field(page, "ISBN for line 60").fill(isbn(301));
  await field(page, "ISBN for line 90").fill(MISTYPED);
  site.state.isBusy = true;
  await page.keyboard.press("Enter");
  await seeResult(page, 90, "Correction refused");
  await page.locator(":focus[aria-invalid]").waitFor();
  const top = await topOf(field(page, "ISBN for line 90"));
  assert.ok(top > 0 && top < page.viewportSize().height, `the refused field is at ${top}`);

  site.state.isBusy = false;
  await user.finished(id);
  await field(page, "ISBN for line 61").fill("978-half");
  await press(page, "Show the result for line 60");
  await seeResult(page, 60, "Fixed");
  assert.equal(await field(page, "ISBN for line 61").inputValue(), "978-half");
  await press(page, "Previous rows");
  await seeResult(page, 40, "Fixed");
});

test("typing outlasts a server that cannot be reached, and an ended session", async () => {
  const { user, page } = await openTable("imports", booksWithoutIsbn(2));
  await page.context().setOffline(true);
  await field(page, "ISBN for line 2").fill(isbn(400));
  await press(page, "Send corrections");
  await see(page, "The server cannot be reached");
  await site.endSession(page);
  await page.context().setOffline(false);
  await press(page, "Send corrections");
  await page.waitForURL(/sign-in/);
  await page.locator("[name=name]").fill(user.name);
  await page.locator("[name=password]").fill(user.password);
  await press(page, "Sign in");
  await seeResult(page, 2, "Not sent yet");
  await press(page, "Send corrections");
  await seeResult(page, 2, "Fixed");
});

test("a tab that is out of date does not undo another's correction", async () => {
  const { page, rows } = await openTable("imports", booksWithoutIsbn(2));
  const other = await page.context().newPage();
  await other.goto(page.url());
  await field(other, "ISBN for line 2").fill(isbn(UNKNOWN));
  await press(other, "Send corrections");
  await seeResult(other, 2, "Failed again");
  await press(page, "Send corrections");
  await seeResult(page, 2, "Failed again");
  assert.equal((await rows())[0].value, isbn(UNKNOWN));
  assert.equal(await field(page, "ISBN for line 2").inputValue(), isbn(UNKNOWN));
});

test("a download's URL, name and checksum are mended, and a checksum is dropped only on request", async () => {
  const at = (path) => site.originUrl + path;
  const sha256 = createHash("sha256").update(Buffer.from(await (await fetch(at("/files/c"))).arrayBuffer()));
  const { page, rows } = await openTable("downloads", [
    "name,url,checksum",
    `,${at("/gone.txt")},`,
    `../b.txt,${at("/files/b")},`,
    `c.txt,${at("/files/c")},sha256:${"0".repeat(64)}`,
    `d.txt,${at("/files/d")},sha256:abc`,
  ]);
  await field(page, "URL for line 2").fill(at("/files/a.txt"));
  await field(page, "Name for line 3").fill("c.txt");
  await field(page, "Checksum for line 4").fill(sha256.digest("hex"));
  await press(page, "Try again, line 5");
  await seeResult(page, 2, "Fixed");
  await seeResult(page, 3, "This name clashes with the one on line 4.");
  await seeResult(page, 4, "Fixed");
  await seeResult(page, 5, "Correction refused");
  await look(page, "mending-files");

  await field(page, "Name for line 3").fill("b.txt");
  await field(page, "Checksum for line 5").fill("");
  await press(page, "Send corrections");
  await see(page, "Enter a checksum, or tick");
  await rowOf(page, 5).getByLabel("Download without a checksum").check();
  await press(page, "Send corrections");
  await see(page, "Go to your files");
  const names = (await rows()).map((row) => `${row.name} ${row.state}`);
  assert.deepEqual(names, ["a.txt done", "b.txt done", "c.txt done", "d.txt done"]);
});

test("books without an ISBN are found by title and author, and imported once they are chosen", async () => {
  const { user, id, page } = await openTable("imports", [
    "Title,Author,ISBN13,My Rating,Exclusive Shelf,My Review",
    "Middlemarch,George Eliot,,5,read,Long and worth it",
    `"Persuasion (Austen, #6)","Austen, Jane",,4,read,`,
    "Walden,H. D. Thoreau,,0,to-read,",
    "Dubliner,James Joyce,,3,read,",
    `"${MARKUP.replaceAll('"', '""')}",,,0,to-read,`,
  ]);
  await press(page, "Find 5 books by title and author");
  await seeResult(page, 6, "No book was found. Try other words.");
  await page.getByText("Searching").first().waitFor({ state: "detached" });
  assert.equal(await page.locator("input:checked").count(), 0);

  await press(page, "Choose the 2 exact matches on this page");
  await see(page, "2 not sent yet");
  await rowOf(page, 4).getByLabel("Henry David Thoreau").check();
  await rowOf(page, 5).getByText("Search by title and author").click();
  await field(page, "Title for line 5").fill("Dubliners");
  await press(page, "Search for line 5");
  await rowOf(page, 5).getByLabel("None of these").check();
  await see(page, "3 not sent yet");
  await page.evaluate(() => scrollTo(0, 0));
  await look(page, "mending-matches");
  assert.equal((await user.finished(id)).done, 0);

  await press(page, "Send corrections");
  await see(page, "3 fixed, 2 failed");
  const { books } = await (await user.api("/books")).json();
  assert.deepEqual(books.map((book) => [book.title, book.shelf, book.rating, book.review]).sort(), [
    ["Middlemarch", "read", 5, "Long and worth it"],
    ["Persuasion", "read", 4, null],
    ["Walden", "to-read", null, null],
  ]);
});
