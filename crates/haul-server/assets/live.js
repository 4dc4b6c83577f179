// Keeps a page current. After each event from the address in `data-events` it fetches the page again and patches it, so
// the server alone decides what the page says. Every page works without this.

import { PARKED_MS, holdsEdits } from "./in-use.js";
import { patchPage } from "./patch.js";

// All three are chosen, not measured.
/** A server that hangs, or a network that is gone, closes no stream. So the page is fetched after this long a silence. */
const QUIET_MS = 5000;
/** A server that has not answered by then counts as down. */
const TIMEOUT_MS = 5000;
/** The delay before a broken stream is opened again. */
const RETRY_MS = 2000;

const SERVER_DOWN = "The server is not answering, so this page may be out of date. It goes on when the server is back.";
const PAGE_GONE = "This page is no longer kept up to date: you are signed out, or its job is gone.";

/** @param {Document} page */
const eventsUrlOf = (page) => page.querySelector("[data-events]")?.getAttribute("data-events");

let eventsUrl = eventsUrlOf(document);
/** @type {EventSource | undefined} */
let events;
/**
 * The latest copy of the page, while some of its changes wait for the user.
 * @type {Document | undefined}
 */
let postponed;
/** Counts the copies that have been shown, so that a fetch which was overtaken is dropped. */
let copiesShown = 0;
/** @type {Promise<void> | undefined} */
let refreshing;
let isStale = false;
let checkTimer = 0;
let patchTimer = 0;

const warning = document.createElement("p");
warning.id = "offline";
warning.className = "notice bad";
warning.role = "alert";

/** @param {Document} page */
function patch(page) {
  postponed = patchPage(page) ? undefined : page;
  patchLater(PARKED_MS);
  document.dispatchEvent(new Event("live:patched"));
}

/** @param {number} delay */
function patchLater(delay) {
  clearTimeout(patchTimer);
  if (postponed) patchTimer = setTimeout(() => postponed && patch(postponed), delay);
}

/**
 * Takes over what has changed from a fresh copy of the page.
 * @param {Document} page
 */
export function show(page) {
  copiesShown += 1;
  warning.remove();
  delete document.documentElement.dataset.offline;
  document.title = page.title;
  const hasWorkBegun = !eventsUrl && eventsUrlOf(page);
  eventsUrl = eventsUrlOf(page);
  patch(page);
  if (hasWorkBegun) check();
  else checkLater();
}

/**
 * Says that the page may be out of date. What holds only for the moment gives way to its `data-while-offline`.
 * @param {string} why
 */
function showOffline(why) {
  disconnect();
  postponed = undefined;
  document.documentElement.dataset.offline = "";
  for (const element of document.querySelectorAll("[data-while-offline]")) {
    element.textContent = element.getAttribute("data-while-offline");
  }
  if (warning.textContent !== why) warning.textContent = why;
  if (!warning.isConnected) document.querySelector("main")?.append(warning);
}

async function fetchAndShow() {
  const shownBefore = copiesShown;
  let reply;
  let html;
  try {
    reply = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    html = await reply.text();
  } catch {
    return showOffline(SERVER_DOWN);
  }
  if (reply.status >= 500) return showOffline(SERVER_DOWN);
  if (reply.ok && !reply.redirected) {
    if (copiesShown === shownBefore) show(new DOMParser().parseFromString(html, "text/html"));
  } else if (holdsEdits(document.body)) {
    showOffline(PAGE_GONE);
  } else {
    eventsUrl = undefined;
    location.reload();
  }
}

async function refreshWhileStale() {
  while (isStale) {
    isStale = false;
    const began = performance.now();
    await fetchAndShow();
    // A server that is slow to make the page gets as long a rest.
    if (isStale) await new Promise((wake) => setTimeout(wake, performance.now() - began));
  }
  refreshing = undefined;
  checkLater();
}

/**
 * Fetches the page again and shows it. Calls that come meanwhile share one more fetch.
 * @returns {Promise<void>}
 */
export function refresh() {
  isStale = true;
  refreshing ??= refreshWhileStale();
  return refreshing;
}

function disconnect() {
  events?.close();
  events = undefined;
}

/** Opens the stream, whose first event comes at once. If it is open, sees whether the server is still there. */
function check() {
  // A browser allows a site few connections, so a tab that nobody looks at gives up its own.
  if (!eventsUrl || document.hidden) return disconnect();
  if (events) return void refresh();
  events = new EventSource(eventsUrl);
  events.onmessage = refresh;
  events.onerror = () => {
    disconnect();
    refresh();
  };
  checkLater();
}

function checkLater() {
  clearTimeout(checkTimer);
  if (!eventsUrl) return disconnect();
  checkTimer = setTimeout(check, events ? QUIET_MS : RETRY_MS);
}

for (const kind of ["pointermove", "pointerout", "click", "focusout", "selectionchange", "input"]) {
  document.addEventListener(kind, () => patchLater(0));
}
document.addEventListener("visibilitychange", check);
check();
