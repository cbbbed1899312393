// A list of cards that wait for a decision. A card that goes leaves a gap, so the next one does not take its place.

import { h } from "./dom.js";

const GAP_LIFETIME_MS = 60_000;

/**
 * Cards that are on screen keep their order, and new ones come last.
 * @param {string} key Names the list. One with another key starts afresh.
 * @param {HTMLElement[]} cards Each has a `data-key`.
 * @param {string} gapText What a gap says.
 */
export function cardList(key, cards, gapText) {
  /** @type {NodeListOf<HTMLElement>} */
  const onScreen = document.querySelectorAll(`.card-list[data-key="${CSS.escape(key)}"] > *`);
  const unplaced = new Map(cards.map((card) => [card.dataset.key, card]));
  const placed = [...onScreen].map((old) => {
    const card = unplaced.get(old.dataset.key);
    unplaced.delete(old.dataset.key);
    return card ?? gapFor(old, gapText);
  });
  return h("div", { class: "card-list", "data-key": key }, placed, [...unplaced.values()]);
}

/** @param {HTMLElement} old A card, or the gap that it left. @param {string} text */
function gapFor(old, text) {
  const since = Number(old.dataset.since ?? Date.now());
  if (Date.now() - since > GAP_LIFETIME_MS) return null;
  const gap = h("div", { class: "gap muted", "data-key": old.dataset.key, "data-since": since }, text);
  // The content security policy allows a style only through this property.
  gap.style.height = old.style.height || `${old.getBoundingClientRect().height}px`;
  return gap;
}
