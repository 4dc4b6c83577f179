// Stops an upload that is too large, and takes pasted text along from Books to Files and back.

const CARRIED_TEXT = "haul-carried-text";

/** @param {HTMLInputElement} chooser */
function watchChooser(chooser) {
  chooser.addEventListener("change", () => {
    document.getElementById("choose-again")?.remove();
    const isTooLarge = (chooser.files?.[0]?.size ?? 0) > Number(chooser.dataset.largest);
    chooser.setCustomValidity(isTooLarge ? "This file is over the limit. Split it, or pack it with gzip." : "");
    chooser.reportValidity();
  });
}

/** @param {HTMLTextAreaElement} pasted */
function carryBetweenTabs(pasted) {
  pasted.value ||= sessionStorage.getItem(CARRIED_TEXT) ?? "";
  sessionStorage.removeItem(CARRIED_TEXT);
  for (const tab of document.querySelectorAll("a[data-keeps-text]")) {
    if (!(tab instanceof HTMLElement)) continue;
    tab.addEventListener("click", (event) => {
      const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
      if (!opensElsewhere) sessionStorage.setItem(CARRIED_TEXT, pasted.value);
    });
  }
}

const chooser = document.querySelector("input[data-largest]");
if (chooser instanceof HTMLInputElement) watchChooser(chooser);
const pasted = document.querySelector("textarea");
if (pasted) carryBetweenTabs(pasted);
