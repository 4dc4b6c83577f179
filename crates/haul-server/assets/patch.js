// Makes the parts of the page that are marked `data-live` equal to those of a fresh copy, in place. A change that would
// disturb the user is left out, for a later patch to make.

import { isEdited, isInUse, isPointerParked, isSelected, pointedControl } from "./in-use.js";

/**
 * @typedef {object} Patch
 * @property {Element | null} pointed the control under the pointer
 * @property {boolean} isComplete whether nothing has been left out
 */

/**
 * The elements whose heights are held, so that what is below them stays under the pointer.
 * @type {HTMLElement[]}
 */
const heldHeights = [];

/**
 * What a node is matched by. A link or a button never turns into another, and a list's item goes with its link.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  if (node.id) return `${node.nodeName}#${node.id}`;
  const control = node.matches("li") ? node.querySelector("a") : node.matches("a, button") ? node : null;
  const target = control?.getAttribute("href") ?? control?.getAttribute("formaction");
  return [node.nodeName, node.getAttribute("name"), target, control?.textContent].join(" ");
}

/**
 * @param {Element} element
 * @param {Element} fresh
 */
function patchAttributes(element, fresh) {
  // Whether details are open is for the user to say, once they are on the page.
  const isUsers = (/** @type {string} */ name) => name === "open" && element instanceof HTMLDetailsElement;
  for (const name of element.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isUsers(name)) element.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (element.getAttribute(name) !== value && !isUsers(name)) element.setAttribute(name, value);
  }
}

/**
 * @param {HTMLInputElement | HTMLTextAreaElement} field
 * @param {Element} fresh
 */
function patchField(field, fresh) {
  // The two halves of a double click must send the same form.
  if (field.name === "once") return;
  const wasEdited = isEdited(field);
  patchAttributes(field, fresh);
  if (fresh instanceof HTMLTextAreaElement) field.defaultValue = fresh.defaultValue;
  // Once a field has been typed in, the browser no longer shows changes of its default.
  if (!wasEdited && field.value !== field.defaultValue && !field.matches("[type=checkbox], [type=radio]")) {
    field.value = field.defaultValue;
  }
}

/**
 * Whether the child that holds the pointed control keeps its place among its siblings.
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 * @param {Element | null} pointed
 * @returns {boolean}
 */
function keepsPointedPlace(parent, wanted, pointed) {
  const children = [...parent.children];
  const upToPointed = children.slice(0, children.findIndex((child) => child.contains(pointed)) + 1);
  const elements = wanted.filter((node) => node instanceof Element);
  return upToPointed.every((child, place) => child === elements[place]);
}

/**
 * Makes `wanted` the children of `parent`. A node that is in use stays, and the others move around it.
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 * @param {Patch} patch
 */
function arrange(parent, wanted, patch) {
  const kept = new Set(wanted);
  for (const child of [...parent.childNodes].filter((child) => !kept.has(child))) {
    if (isInUse(child)) patch.isComplete = false;
    else child.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    while (next && !kept.has(next)) next = next.nextSibling;
    if (node === next || (node.isConnected && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Element} parent
 * @param {Element} fresh
 * @param {Patch} patch
 */
function patchChildren(parent, fresh, patch) {
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const child of parent.childNodes) {
    const key = keyOf(child);
    unmatched.set(key, [...(unmatched.get(key) ?? []), child]);
  }
  const wanted = [...fresh.childNodes].map((freshChild) => {
    const child = unmatched.get(keyOf(freshChild))?.shift();
    if (!child) return document.importNode(freshChild, true);
    patchNode(child, freshChild, patch);
    return child;
  });
  if (keepsPointedPlace(parent, wanted, patch.pointed)) arrange(parent, wanted, patch);
  else patch.isComplete = false;
}

/**
 * @param {Node} node
 * @param {Node} fresh
 * @param {Patch} patch
 */
function patchNode(node, fresh, patch) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (isSelected(node)) patch.isComplete = false;
    else node.nodeValue = fresh.nodeValue;
  } else if (node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement) {
    patchField(node, fresh);
  } else {
    patchAttributes(node, fresh);
    patchChildren(node, fresh, patch);
  }
}

/**
 * The heights of all that stands before an element.
 * @param {Element | null} element
 * @returns {Map<HTMLElement, number>}
 */
function heightsBefore(element) {
  const heights = new Map();
  for (let ancestor = element; ancestor && ancestor !== document.body; ancestor = ancestor.parentElement) {
    for (let sibling = ancestor.previousElementSibling; sibling; sibling = sibling.previousElementSibling) {
      if (sibling instanceof HTMLElement) heights.set(sibling, sibling.getBoundingClientRect().height);
    }
  }
  return heights;
}

/**
 * Gives elements their former heights back. What has grown is not hidden for the sake of a parked pointer.
 * @param {Map<HTMLElement, number>} heights
 */
function holdHeights(heights) {
  for (const [element, former] of heights) {
    const growth = element.getBoundingClientRect().height - former;
    if (Math.abs(growth) < 1 || (growth > 0 && isPointerParked())) continue;
    element.style.height = `${former}px`;
    element.style.overflow = "clip";
    heldHeights.push(element);
  }
}

/** @returns {Element | null} the field that has the focus, unless the user has scrolled away from it */
function focusedFieldInView() {
  const field = document.activeElement;
  if (!(field instanceof HTMLInputElement)) return null;
  const { top, bottom } = field.getBoundingClientRect();
  return bottom > 0 && top < innerHeight ? field : null;
}

/**
 * @param {Document} fresh
 * @returns {boolean} whether the page now equals `fresh`
 */
export function patchPage(fresh) {
  const pointed = pointedControl();
  const anchor = pointed ?? focusedFieldInView();
  const anchorTop = anchor?.getBoundingClientRect().top ?? 0;
  const heights = heightsBefore(pointed);
  for (const element of heldHeights.splice(0)) element.removeAttribute("style");

  const patch = { pointed, isComplete: true };
  for (const part of document.querySelectorAll("[data-live]")) {
    const freshPart = fresh.getElementById(part.id);
    if (freshPart) patchNode(part, freshPart, patch);
  }

  holdHeights(heights);
  if (anchor?.getClientRects().length) scrollBy(0, anchor.getBoundingClientRect().top - anchorTop);
  return patch.isComplete && heldHeights.length === 0;
}
