// Knows which parts of the page its user is busy with: by pointer, focus, selection or typing.

const CONTROLS = "a, button, input, textarea, select, summary, label";
/** A pointer that has been still for this long is parked, and not about to click. Chosen, not measured. */
export const PARKED_MS = 10_000;
/** A tap's click comes up to this long after the finger has lifted. */
const TAP_MS = 350;

/**
 * Where the pointer last moved or was pressed. One that has not moved since its last click is aimed at nothing.
 * @type {{ x: number, y: number, at: number } | undefined}
 */
let pointer;

/** @param {PointerEvent} event */
function notePointer(event) {
  pointer = { x: event.clientX, y: event.clientY, at: performance.now() };
}

function forgetPointer() {
  pointer = undefined;
}

document.addEventListener("pointermove", notePointer);
document.addEventListener("pointerdown", notePointer);
document.addEventListener("click", forgetPointer);
document.documentElement.addEventListener("pointerleave", (event) => {
  if (event.pointerType === "touch") setTimeout(forgetPointer, TAP_MS);
  else forgetPointer();
});

/** @returns {Element | null} the link, button or field that the pointer is on */
export function pointedControl() {
  if (!pointer) return null;
  return document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS) ?? null;
}

/** @returns {boolean} */
export function isPointerParked() {
  return !pointer || performance.now() - pointer.at >= PARKED_MS;
}

/**
 * Whether a node is a field that the user has changed.
 * @param {Node} node
 * @returns {boolean}
 */
export function isEdited(node) {
  if (node instanceof HTMLInputElement && ["checkbox", "radio"].includes(node.type)) {
    return node.checked !== node.defaultChecked;
  }
  return (node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement) && node.value !== node.defaultValue;
}

/**
 * @param {Node} node
 * @returns {boolean}
 */
export function holdsEdits(node) {
  return isEdited(node) || (node instanceof Element && [...node.querySelectorAll("input, textarea")].some(isEdited));
}

/**
 * Whether any of a node is selected.
 * @param {Node} node
 * @returns {boolean}
 */
export function isSelected(node) {
  const selection = document.getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Whether taking a node out of the page would cost the user the focus, a selection or typed text.
 * @param {Node} node
 * @returns {boolean}
 */
export function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node) || holdsEdits(node);
}
