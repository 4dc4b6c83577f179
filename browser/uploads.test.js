// The upload form: its options, and what it says and keeps when it refuses a list.

import assert from "node:assert/strict";
import { test } from "node:test";

import { follow, look, press, see, useSite } from "./harness.js";
import { isbn } from "./site.js";

const site = useSite();

const paste = (page, text) => page.getByLabel("Or paste").fill(text);
const pasted = (page) => page.getByLabel("Or paste").inputValue();
const choose = (page, name, buffer) =>
  page.getByLabel("Choose or drop").setInputFiles({ name, mimeType: "application/octet-stream", buffer });
const fileUrl = (name) => `${site.originUrl}/files/${name}`;

async function openForm(address, options) {
  const page = await site.open({ user: await site.newUser(), ...options });
  await page.goto(address);
  return page;
}

test("a refusal keeps the text and every option, and marks the one that is wrong", async () => {
  const page = await openForm("/?files");
  const text = `\n${fileUrl("first.html")},${fileUrl("second.html")}`;
  await paste(page, text);
  await page.getByLabel("Use the names that servers suggest").uncheck();
  await page.getByText("Options").click();
  await page.getByLabel("Encoding").fill("gbk");
  await page.getByLabel("Format").selectOption("csv");
  await page.getByLabel("URL column").fill("2");
  await page.getByLabel("Name column").fill("7");
  await press(page, "Download files");

  await see(page, "there is no column “7”");
  await page.locator("[name=name_column]:focus").waitFor();
  const labels = ["Or paste", "Encoding", "Format", "URL column", "Name column"];
  const values = await Promise.all(labels.map((label) => page.getByLabel(label).inputValue()));
  assert.deepEqual(values, [text, "gbk", "csv", "2", "7"]);
  assert.equal(await page.getByLabel("Use the names that servers suggest").isChecked(), false);
  await look(page, "upload-refused");

  await page.getByLabel("Name column").fill("");
  await page.getByLabel("Format").selectOption("");
  await press(page, "Download files");
  await page.getByRole("link", { name: "second.html", exact: true }).waitFor();
});

test("a file that is no list is called what it is, and must be chosen again", async () => {
  const page = await openForm("/");
  await choose(page, "my books.pdf", Buffer.from("%PDF-1.7\n"));
  await press(page, "Import books");
  await see(page, "it is a PDF, not a list");
  await see(page, "has not kept “my books.pdf”, so choose a file again");
  await look(page, "upload-no-list");
});

test("ISBNs that are pasted under Files are pointed to Books, and go there without JavaScript", async () => {
  const page = await openForm("/?files", { javaScriptEnabled: false });
  await paste(page, `${isbn(1)}\n${isbn(2)}`);
  await press(page, "Download files");
  await see(page, "belongs under Books");
  await press(page, "Import them as books");
  await page.waitForURL(/library/);
  await see(page, "2 of 2 rows");
});

test("URLs that are pasted under Books are pointed to Files, and the tab takes them along", async () => {
  const page = await openForm("/");
  await paste(page, fileUrl("a.pdf"));
  await press(page, "Import books");
  await see(page, "belongs under Files");
  await look(page, "upload-other-kind");
  await follow(page, "Files");
  await page.waitForURL(/\?files$/);
  assert.equal(await pasted(page), fileUrl("a.pdf"));
  await follow(page, "Upload");
  await page.waitForURL(`${site.url}/`);
  assert.equal(await pasted(page), "");
});

test("Enter sends the form as its own kind, although the other is offered", async () => {
  const page = await openForm("/");
  await paste(page, fileUrl("a.pdf"));
  await press(page, "Import books");
  await see(page, "belongs under Files");
  await paste(page, isbn(6));
  await page.getByText("Options").click();
  await page.getByLabel("Encoding").press("Enter");
  await page.waitForURL(/library/);
});

test("a file of the other kind is pointed to its tab", async () => {
  const page = await openForm("/?files");
  await choose(page, "export.csv", Buffer.from(`Title,ISBN13\nPersuasion,${isbn(3)}\n`));
  await press(page, "Download files");
  await follow(page, "Go to Books");
  await see(page, "Bring your books");
});

test("a Windows-1252 export is told its cause, and the option mends it", async () => {
  const page = await openForm("/");
  const list = Buffer.from(`Title,ISBN13,Exclusive Shelf\nNana,${isbn(4)},déjà-lu\n`, "latin1");
  await choose(page, "export.csv", list);
  await press(page, "Import books");
  await see(page, "the option “Encoding”");
  await page.locator("[name=encoding]:focus").waitFor();
  await page.waitForFunction(() => document.querySelector(".field-error").getBoundingClientRect().bottom < innerHeight);
  await look(page, "upload-encoding");
  await choose(page, "export.csv", list);
  await page.getByLabel("Encoding").fill("windows-1252");
  await press(page, "Import books");
  await page.waitForURL(/library/);
  await see(page, "déjà-lu");
});

test("a mistyped ISBN beside a good one is reported", async () => {
  const page = await openForm("/");
  await paste(page, `${isbn(5)}, 0-306-40615-3`);
  await press(page, "Import books");
  await page.waitForURL(/library/);
  await follow(page, /failed row/);
  await see(page, "has a wrong digit");
});

test("a list of titles, written as the form advises, leads to their books", async () => {
  const page = await openForm("/");
  const lines = await page.getByText("No ISBNs?").locator("code").allInnerTexts();
  await paste(page, lines.join("\n"));
  await press(page, "Import books");
  await see(page, "find their books by title and author");
  await follow(page, "See the failed rows");
  await press(page, "Find 1 book by title and author");
  await press(page, "Choose the exact match on this page");
  await see(page, "1 not sent yet");
  await press(page, "Send corrections");
  await page.locator(".main", { hasText: "Go to your library" }).waitFor();
  await look(page, "all-rows-fixed");
  await follow(page, "Go to your library");
  await page.getByRole("link", { name: "Middlemarch" }).waitFor();
});
