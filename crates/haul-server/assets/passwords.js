// Gives each password field a button that shows what has been typed.

/** @param {HTMLInputElement} field */
function addShowButton(field) {
  const label = field.closest("label");
  if (!label) return;
  const button = document.createElement("button");
  button.type = "button";
  label.id = `label-${field.name}`;
  button.setAttribute("aria-describedby", label.id);
  // A shown password is text, which a browser may otherwise correct or send to a spelling service.
  field.spellcheck = false;
  field.autocapitalize = "none";

  /** @param {"text" | "password"} type */
  function setType(type) {
    field.type = type;
    button.textContent = type === "text" ? "Hide" : "Show";
  }

  setType("password");
  button.addEventListener("click", () => setType(field.type === "text" ? "password" : "text"));
  // A browser would keep the value of a text field among its suggestions.
  field.form?.addEventListener("submit", () => setType("password"));
  label.after(button);
}

for (const field of document.querySelectorAll("input[type=password]")) {
  if (field instanceof HTMLInputElement) addShowButton(field);
}
