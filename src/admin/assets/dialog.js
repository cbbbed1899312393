// Modal dialogs. The browser holds the focus inside, closes them on Escape, and gives the focus back.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @param {string} title @param {...Child} body */
export function openDialog(title, ...body) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), ...body);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A dialog belongs to the page that opened it. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @typedef {{title: string, text: string, yes: string, no: string, isSafe?: boolean}} Question */

/** @param {Question} question @returns {Promise<boolean>} */
export function confirmed({ title, text, yes, no, isSafe }) {
  const buttons = h(
    "div",
    { class: "actions" },
    h("button", { onclick: () => dialog.close(), autofocus: true }, no),
    h("button", { onclick: () => dialog.close("yes"), class: isSafe ? "primary" : "primary danger" }, yes),
  );
  const dialog = openDialog(title, h("p", { class: "muted" }, text), buttons);
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")),
  );
}
