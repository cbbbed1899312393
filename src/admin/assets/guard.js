// Makes sure that a press of an action button was meant for that button, and counts once.
//
// The page redraws itself while the reader is aiming. So a button that has just appeared, moved or been used is
// disabled for a moment. One that arrives under a resting pointer, or changes while it has the focus, also refuses
// its first press, however late that comes.

import { toast } from "./toast.js";

/** Longer than a person takes to react, and than the pause before a held key repeats. */
const DISABLED_MS = 700;

/** @typedef {{x: number, y: number}} Point */
/** @typedef {{action: string | null, box: DOMRect}} Place */

/** Where the mouse is, once it has moved. @type {Point | undefined} */
let pointer;
/** The buttons that are disabled for a moment, each with the timer that enables it. @type {Map<Element, number>} */
const brieflyDisabled = new Map();
/** The buttons that refuse their next press. @type {Set<Element>} */
const needsSecondPress = new Set();
/** The reader expects this button to change, as Pause does to Resume. @type {Element | undefined} */
let lastPressed;

const actionButtons = () => [...document.querySelectorAll("button[data-action]")];

/** @param {Element} button @returns {Place} */
const placeOf = (button) => ({ action: button.getAttribute("data-action"), box: button.getBoundingClientRect() });

/** @param {DOMRect} box @param {Point | undefined} point */
const covers = ({ left, right, top, bottom }, point) =>
  point !== undefined && point.x >= left && point.x <= right && point.y >= top && point.y <= bottom;

/** @param {DOMRect} box @returns {Point} */
const centreOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });

/** Disables a button for a moment. Unlike `disabled`, this leaves it the focus. @param {Element} button */
export function disableBriefly(button) {
  clearTimeout(brieflyDisabled.get(button));
  button.setAttribute("aria-disabled", "true");
  const enable = () => {
    brieflyDisabled.delete(button);
    button.removeAttribute("aria-disabled");
  };
  brieflyDisabled.set(button, window.setTimeout(enable, DISABLED_MS));
}

/**
 * Changes the page, and guards each button that the change has brought or moved.
 * @param {() => void} change @param {boolean} isFirstDraw Nobody is aiming at a page that was not there.
 */
export function redraw(change, isFirstDraw) {
  const before = new Map(actionButtons().map((button) => [button, placeOf(button)]));
  change();
  for (const button of actionButtons()) {
    const was = before.get(button);
    const now = placeOf(button);
    const isSameAction = was !== undefined && was.action === now.action;
    const hasStayed = isSameAction && covers(now.box, centreOf(was.box));
    if (!hasStayed && !isFirstDraw) disableBriefly(button);
    // A redraw removes every attribute that the page itself does not set.
    if (brieflyDisabled.has(button)) button.setAttribute("aria-disabled", "true");

    const hasComeUnderPointer = covers(now.box, pointer) && !(isSameAction && covers(was.box, pointer));
    const hasChangedInFocus = !isSameAction && button === document.activeElement;
    if (!isSameAction && button === lastPressed) lastPressed = undefined;
    else if (hasComeUnderPointer || hasChangedInFocus) needsSecondPress.add(button);
  }
}

/** Whether a press of `button` should act. @param {Element} button */
export function isIntended(button) {
  if (brieflyDisabled.has(button)) {
    // A burst of presses counts as one, however long it lasts.
    disableBriefly(button);
    return false;
  }
  if (needsSecondPress.delete(button)) {
    toast("bad", "The page changed at this button, so nothing was done. Check it, and press again.");
    return false;
  }
  lastPressed = button;
  return true;
}

addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
  pointer = pointerType === "mouse" ? { x: clientX, y: clientY } : undefined;
  for (const button of needsSecondPress) {
    const isAimedAt = covers(button.getBoundingClientRect(), pointer) || button === document.activeElement;
    if (!isAimedAt) needsSecondPress.delete(button);
  }
});

// A held Enter would press the focused button again and again, and then those of its dialog.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement) event.preventDefault();
});
