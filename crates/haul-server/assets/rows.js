// Sends the table of failed rows without leaving the page, and stores what is typed as it is typed.

import { send } from "./forms.js";
import { refresh, show } from "./live.js";

/** How long typing must pause before it is stored. Chosen, not measured. */
const PAUSE_MS = 400;
const UNREACHABLE = "The server cannot be reached. What you typed is still here, so please try again.";

const form = /** @type {HTMLFormElement} */ (document.getElementById("mending"));
const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));

/**
 * The rows with typing that the server does not have.
 * @type {Set<Element>}
 */
const unstored = new Set();
let lastRequest = Promise.resolve();
let pauseTimer = 0;

/**
 * Runs requests one by one, so that older typing never overtakes newer.
 * @param {() => Promise<void>} request
 */
function inTurn(request) {
  lastRequest = lastRequest.then(request).catch(() => {
    trouble.textContent = UNREACHABLE;
  });
}

/**
 * Changes the query in the address bar, which is also what a reload and each live update fetch.
 * @param {string} name
 * @param {string | null} value null to remove it
 */
function setParameter(name, value) {
  const address = new URL(location.href);
  if (value === null) address.searchParams.delete(name);
  else address.searchParams.set(name, value);
  history.replaceState(null, "", address);
}

/**
 * Stores the typing that the server does not have. If that fails, it is tried again with the next request.
 * @returns {Promise<boolean>} whether anything was stored
 */
async function storeTyping() {
  const rows = [...unstored];
  if (rows.length === 0) return false;
  unstored.clear();
  const body = new URLSearchParams({ key: String(new FormData(form).get("key")) });
  for (const field of rows.flatMap((row) => [...row.querySelectorAll("input")])) {
    if (field.type === "text" || field.checked) body.append(field.name, field.value);
  }
  const request = fetch(String(form.dataset.drafts), { method: "POST", body, redirect: "manual", keepalive: true });
  const isStored = (await request.catch(() => null))?.status === 204;
  if (!isStored) rows.forEach((row) => unstored.add(row));
  return isStored;
}

function storeAndShow() {
  clearTimeout(pauseTimer);
  inTurn(async () => {
    if (!(await storeTyping())) return;
    setParameter("draft", null);
    refresh();
  });
}

/**
 * Gives the fields the text that the server has made of them, but for the rows that have been typed in since.
 * @param {Document} fresh
 */
function adoptFields(fresh) {
  for (const row of form.querySelectorAll("tbody tr")) {
    if (unstored.has(row)) continue;
    for (const field of row.querySelectorAll("input")) {
      const next = fresh.getElementById(field.id);
      if (!(next instanceof HTMLInputElement)) continue;
      field.defaultValue = next.defaultValue;
      if (field.type === "text" && field.value !== next.value) field.value = next.value;
      field.checked = next.checked;
    }
  }
}

/**
 * Does what a button asks for, and shows the result in place.
 * @param {HTMLElement | null} button
 */
async function submit(button) {
  await storeTyping();
  // The form carries these too, and leaving to sign in must not warn of them.
  const carried = [...unstored];
  unstored.clear();
  const fresh = await send(form, button).catch((error) => {
    carried.forEach((row) => unstored.add(row));
    throw error;
  });
  if (!fresh) return;

  const address = fresh.getElementById("mending")?.getAttribute("action");
  const problem = fresh.querySelector("#messages [role=alert]");
  if (!address || problem) {
    carried.forEach((row) => unstored.add(row));
    trouble.textContent = (problem ?? fresh.querySelector("main p"))?.textContent ?? UNREACHABLE;
  } else if (button?.hasAttribute("data-turns")) {
    location.assign(address);
  } else {
    trouble.textContent = "";
    document.querySelector("#messages [role=alert]")?.remove();
    history.replaceState(null, "", address);
    adoptFields(fresh);
    show(fresh);
  }
}

// With the time at which the table was opened in its address, a row that gets fixed stays in it.
setParameter("since", new URL(form.action).searchParams.get("since"));

// The page shows a form that never reached its handler, as after an ended session.
if (new URLSearchParams(location.search).has("draft")) {
  form.querySelectorAll("tbody tr").forEach((row) => unstored.add(row));
  storeAndShow();
}

form.addEventListener("input", (event) => {
  const row = event.target instanceof Element ? event.target.closest("tr") : null;
  if (row) unstored.add(row);
  clearTimeout(pauseTimer);
  pauseTimer = setTimeout(storeAndShow, PAUSE_MS);
});

form.addEventListener("change", storeAndShow);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(pauseTimer);
  inTurn(() => submit(event.submitter));
});

addEventListener("beforeunload", (event) => {
  if (unstored.size === 0) return;
  storeAndShow();
  event.preventDefault();
});
