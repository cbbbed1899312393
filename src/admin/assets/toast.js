// A short message about the result of an action, which screen readers announce.

import { byId, h } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = { good: 6000, bad: 15_000 };
/** The room that is left between a button and the messages, in pixels. */
const GAP = 8;

/** Some browsers give a button no focus when it is tapped. @type {Element | null} */
let lastPressed = null;

/** @param {"good" | "bad"} tone @param {string} text @param {Node | null} [link] */
export function toast(tone, text, link) {
  /** @type {() => void} */
  const dismiss = () => element.remove();
  const close = h("button", { type: "button", class: "plain", "aria-label": "Dismiss", onclick: dismiss }, icon("cross"));
  const element = h("div", { class: `toast ${tone}` }, h("span", { class: "grow" }, text), link, close);
  byId("toasts").append(element);
  setTimeout(dismiss, SHOWN_MS[tone]);
  uncoverLastPressed();
}

/** On a phone the messages take the foot of the screen, which is often where the reader has just pressed. */
export function uncoverLastPressed() {
  const messages = byId("toasts");
  const hasStrip = messages.hasChildNodes() && getComputedStyle(messages).position === "sticky";
  if (!hasStrip || !lastPressed?.isConnected) return;
  const overlap = lastPressed.getBoundingClientRect().bottom + GAP - messages.getBoundingClientRect().top;
  if (overlap > 0) scrollBy(0, overlap);
}

/** @param {Event} event */
function notePress({ target }) {
  lastPressed = target instanceof Element ? target.closest("#page button") : null;
}

// This comes before the button's own handler, which may show a message at once.
addEventListener("click", notePress, { capture: true });
// A reader who scrolls has moved on, and must not be pulled back.
for (const type of ["wheel", "touchmove", "keydown", "pointerdown"]) {
  addEventListener(type, () => (lastPressed = null), { passive: true });
}
