// Keeps a job's page current. Every page works without this.

const RETRY_MS = 3000;

/**
 * Fetches the page again and takes over the parts that have changed, so that the server alone decides what it says.
 * @returns {Promise<boolean>} whether the job is still worth watching
 */
async function refresh() {
  const reply = await fetch(location.href);
  if (reply.status >= 500) return true;
  if (reply.redirected || !reply.ok) {
    location.replace(reply.url);
    return false;
  }
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.title = fresh.title;
  document.getElementById("bar")?.setAttribute("value", fresh.getElementById("bar")?.getAttribute("value") ?? "0");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.innerHTML === part.innerHTML) continue;
    const focused = part.contains(document.activeElement) ? document.activeElement?.textContent : null;
    part.replaceChildren(...next.childNodes);
    for (const control of part.querySelectorAll("a, button")) {
      if (control instanceof HTMLElement && control.textContent === focused) control.focus();
    }
  }
  return fresh.querySelector("[data-events]") !== null;
}

/**
 * Refreshes the page after each of a job's events.
 * @param {string} url where the events come from
 */
function watch(url) {
  /** @type {EventSource | undefined} */
  let events;
  let isWatching = true;
  let isStale = false;
  let isRefreshing = false;

  async function catchUp() {
    isStale = true;
    if (isRefreshing) return;
    isRefreshing = true;
    while (isStale && isWatching) {
      isStale = false;
      isWatching = await refresh().catch(() => true);
    }
    isRefreshing = false;
    if (!isWatching) events?.close();
  }

  // A browser allows a site few connections, so a tab that nobody looks at gives up its own.
  function connect() {
    events?.close();
    if (document.hidden || !isWatching) return;
    const source = (events = new EventSource(url));
    source.onmessage = catchUp;
    source.onerror = () => {
      if (source.readyState !== EventSource.CLOSED) return;
      catchUp();
      setTimeout(connect, RETRY_MS);
    };
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}

const eventsUrl = document.querySelector("[data-events]")?.getAttribute("data-events");
if (eventsUrl) watch(eventsUrl);
