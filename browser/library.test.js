// The library's pages: sorting, shelves, a book's page, and the way back to where the reader was.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { follow, look, press, see, useSite } from "./harness.js";
import { MARKUP, isbn } from "./site.js";

const site = useSite();
const HEADER = "ISBN13,Exclusive Shelf,Bookshelves,My Rating,Date Added,Date Read,My Review,Private Notes";
const SHELF_COUNT = 40;

/** Opens the library of a new user with these rows. */
async function openLibrary(rows, options) {
  const user = await site.newUser();
  await user.finished(await user.upload("imports", [HEADER, ...rows].join("\n")));
  const page = await site.open({ user, ...options });
  await page.goto("/library");
  return page;
}

/** Each book is on "read" and on one more shelf. Later ones were added earlier, and read later. */
const readBooks = (count) =>
  Array.from({ length: count }, (_, n) => {
    const dates = `${2020 - n}/01/01,${1950 + n}/06/01`;
    return `${isbn(n)},read,topic-${n % SHELF_COUNT},${n % 6},${dates},,`;
  });

const firstBook = (page) => page.locator(".books li").first().innerText();
const queryOf = (page) => Object.fromEntries(new URL(page.url()).searchParams);

test("the library is sorted each way and shows every shelf", async () => {
  const page = await openLibrary(readBooks(70));
  assert.equal(await page.getByRole("navigation", { name: "Shelves" }).getByRole("link").count(), SHELF_COUNT + 2);
  for (const [link, first] of [
    ["Title", /The Age of Innocence/],
    ["Title, A to Z", /Walden/],
    ["Author", /Jane Austen/],
    ["Rating", /★★★★★/],
    ["Date added", /Added 2020-01-01/],
    ["Date read", /Read 2019-06-01/],
  ]) {
    await follow(page, new RegExp(`^${link}$`));
    await page.waitForLoadState();
    assert.match(await firstBook(page), first, link);
  }
  await look(page, "library-sorted");
  await follow(page, "Next");
  await see(page, "Page 2 of 2");
  assert.match(await firstBook(page), /Read 1959-06-01/);
  await follow(page, "topic-39");
  await page.getByRole("heading", { name: "topic-39 1 book" }).waitFor();
  assert.deepEqual(queryOf(page), { shelf: "topic-39", sort: "read" });
});

test("without JavaScript, going back, saving and removing keep the search, shelf, order and page", async () => {
  const page = await openLibrary(readBooks(70), { javaScriptEnabled: false });
  await follow(page, /^read/);
  await follow(page, /^Title$/);
  await page.getByRole("searchbox").fill("978-3");
  await press(page, "Search");
  await follow(page, "Next");
  const place = { q: "978-3", shelf: "read", sort: "title", page: "2" };
  async function assertBack() {
    await see(page, "Page 2 of 2");
    assert.deepEqual(queryOf(page), place);
  }
  await assertBack();

  await follow(page, "Walden");
  await follow(page, "← Your library");
  await assertBack();

  await follow(page, "Walden");
  await page.getByLabel("New shelves").fill("ponds");
  await press(page, "Save");
  await see(page, "Your changes are saved.");
  await follow(page, "Take out of my library");
  await follow(page, "Keep it");
  await follow(page, "← Your library");
  await assertBack();
  await see(page, "70 books found");

  await follow(page, "Walden");
  await follow(page, "Take out of my library");
  await press(page, "Take it out");
  await see(page, "“Walden” is out of your library.");
  await assertBack();
  await see(page, "69 books");
});

test("a book shows what the reader brought as text, and its shelves and rating are changed", async () => {
  const notes = `"${MARKUP.replaceAll('"', '""')}"`;
  const row = `${isbn(0)},to-read,"sea, R&D",3.75,2019/01/29,2020/11/15,Slow at first.<br/>Then <b>wonderful</b>.,${notes}`;
  const page = await openLibrary([...readBooks(3).slice(1), row]);
  await page.goto(`/library/${isbn(0)}`);
  assert.match(await page.locator(".facts").innerText(), /to-read, sea, R&D\s+Added\s+2019-01-29\s+Read\s+2020-11-15/);
  assert.deepEqual(await page.locator(".written").allInnerTexts(), ["Slow at first.\nThen wonderful.", MARKUP]);
  assert.equal(await page.getByLabel("Rating").inputValue(), "3.75");
  await look(page, "book-read");

  const checkbox = (name) => page.getByRole("checkbox", { name, exact: true });
  await checkbox("to-read").uncheck();
  await checkbox("read").check();
  await page.getByLabel("Rating").selectOption("4.5");
  await page.getByLabel("New shelves").fill("x".repeat(301));
  await press(page, "Save");
  await see(page, "300 characters at most");
  assert.deepEqual([await checkbox("to-read").isChecked(), await checkbox("read").isChecked()], [false, true]);

  await page.getByLabel("New shelves").fill("gifts, 海, READ, Topic-1");
  await press(page, "Save");
  await page.getByRole("img", { name: "4.5 of 5 stars" }).waitFor();
  const shelves = await page.locator(".facts a").allInnerTexts();
  assert.deepEqual(shelves.toSorted(), ["R&D", "gifts", "read", "sea", "topic-1", "海"]);
  await follow(page, "Take out of my library");
  await see(page, "Take this book out of your library?");
  await look(page, "book-remove");
  await follow(page, "Keep it");
  await follow(page, "R&D");
  await page.getByRole("heading", { name: "R&D 1 book" }).waitFor();
});

test("the export's button and file say when it holds only a search or a shelf", async () => {
  const page = await openLibrary(readBooks(3));
  for (const [query, button, name, books] of [
    ["", "Export CSV", "library.csv", 3],
    ["shelf=topic-1", "Export CSV (this shelf)", "library-shelf-topic-1.csv", 1],
    [`q=${isbn(2)}`, "Export CSV (this search)", `library-search-${isbn(2)}.csv`, 1],
  ]) {
    await page.goto(`/library?${query}`);
    const link = page.getByRole("link", { name: button, exact: true });
    const [saved] = await Promise.all([page.waitForEvent("download"), link.click()]);
    assert.equal(saved.suggestedFilename(), name);
    const [, ...rows] = readFileSync(await saved.path(), "utf8")
      .trim()
      .split("\n");
    assert.equal(rows.length, books);
  }
});
