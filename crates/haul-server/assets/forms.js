// What a script adds to every form. The server alone sees to it that a form acts once.

/**
 * Makes what the forms send next a new action, and no repeat of what they have sent.
 * @param {ParentNode} within
 */
function renewOnce(within) {
  for (const field of within.querySelectorAll("input[name=once]")) {
    field.setAttribute("value", crypto.getRandomValues(new Uint32Array(8)).join("-"));
  }
}

/**
 * Sends a form without leaving the page. It throws if the server cannot be reached, and the form can then be sent again.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [submitter] the button that was pressed
 * @returns {Promise<Document | null>} the page that the form leads to, or null if the browser is leaving to sign in
 */
export async function send(form, submitter) {
  const fields = new FormData(form, submitter);
  const body = new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  const reply = await fetch(action, { method: "POST", body, headers: { accept: "text/html" } });
  if (new URL(reply.url).pathname === "/sign-in") {
    location.assign(reply.url);
    return null;
  }
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  const key = fresh.querySelector("input[name=key]")?.getAttribute("value");
  for (const field of document.querySelectorAll("input[name=key]")) {
    if (key) field.setAttribute("value", key);
  }
  renewOnce(form);
  return fresh;
}

// Back may show a page just as it was left, with forms that have been sent.
addEventListener("pageshow", (event) => {
  if (event.persisted) renewOnce(document);
});

// The second click of a double click may land on the next page, where Resume stands in the place of Pause.
addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (event.detail > 1 && button?.type === "submit" && button.form?.method === "post") event.preventDefault();
});
