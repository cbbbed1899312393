// Brings what is on screen up to date with the fewest changes, so that a poll costs the reader nothing:
// focus, selection, scroll positions, typing and open details all stay.

import { HANDLERS } from "./dom.js";

/** @param {Node} node */
const identity = (node) =>
  `${node.nodeName}:${(node instanceof Element && node.getAttribute("data-key")) || ""}`;

/** @param {Element} parent @param {Node[]} wanted */
export function patchChildren(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const alike = spare.get(identity(node));
    if (alike) alike.push(node);
    else spare.set(identity(node), [node]);
  }
  const nodes = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.pop();
    if (old) patch(old, fresh);
    return old ?? fresh;
  });
  // Removals come first. Otherwise the nodes after them would be moved, and a moved node loses focus.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} fresh */
function patch(old, fresh) {
  if (old instanceof Element && fresh instanceof Element) {
    patchAttributes(old, fresh);
    for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
    patchChildren(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/** @param {Element} old @param {Element} fresh */
function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Once shown, it is the reader who opens and closes.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    // A control that has been touched no longer follows its attribute.
    if (name === "value" && old instanceof HTMLInputElement) old.value = value ?? "";
    if (name === "selected" && old instanceof HTMLOptionElement) old.selected = value !== null;
  }
}
