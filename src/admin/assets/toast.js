// A short message about the result of an action, which screen readers announce.

import { byId, h } from "./dom.js";

const SHOWN_MS = { good: 6000, bad: 15_000 };

/** @param {"good" | "bad"} tone @param {string} text @param {Node | null} [link] */
export function toast(tone, text, link) {
  const element = h("div", { class: `toast ${tone}` }, h("span", {}, text), link);
  byId("toasts").append(element);
  setTimeout(() => element.remove(), SHOWN_MS[tone]);
}
