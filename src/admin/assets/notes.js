// The notes that go with decisions. One that is not yet sent is kept for as long as the tab is open, so that it
// survives Back, a reload, and somebody else's decision.

import { h } from "./dom.js";
import { number } from "./format.js";
import { refresh } from "./router.js";

const PREFIX = "note ";
/** The server refuses a longer note on an approval. */
const MAX_BYTES = 20_000;

/** The unsent notes, by the ID of what they are about. @type {Map<string, string>} */
const drafts = new Map();

/** A browser may forbid storage, or have no room. Notes then last until a reload. @param {() => void} use */
function withStorage(use) {
  try {
    use();
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

/** @param {string} id */
export const draftOf = (id) => drafts.get(id) ?? "";

export const draftIds = () => [...drafts.keys()];

/** @param {string} id */
export function discardDraft(id) {
  drafts.delete(id);
  withStorage(() => sessionStorage.removeItem(PREFIX + id));
}

/** @param {string} id @param {string} text */
function saveDraft(id, text) {
  if (!text.trim()) return discardDraft(id);
  drafts.set(id, text);
  withStorage(() => sessionStorage.setItem(PREFIX + id, text));
}

/** @param {string} id */
const excessOf = (id) => Math.max(new TextEncoder().encode(draftOf(id).trim()).length - MAX_BYTES, 0);

/** @param {string} id What the note is about. @param {string} label */
export const noteField = (id, label) =>
  h("label", { "data-key": "note" }, label, h("textarea", { rows: 2, "data-note": id }, draftOf(id)));

/** Says so if the note is over the limit. @param {string} id */
export function lengthWarning(id) {
  const excess = excessOf(id);
  const text = `This is ${number(excess)} over the limit of ${number(MAX_BYTES)} bytes, so it would be refused.`;
  return excess > 0 && h("p", { class: "notice bad", role: "alert", "data-key": "too long" }, text);
}

withStorage(() => {
  for (const [key, text] of Object.entries(sessionStorage)) {
    if (key.startsWith(PREFIX)) drafts.set(key.slice(PREFIX.length), text);
  }
});

addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLTextAreaElement) || !target.dataset.note) return;
  const id = target.dataset.note;
  const wasTooLong = excessOf(id) > 0;
  saveDraft(id, target.value);
  if (wasTooLong !== excessOf(id) > 0) refresh();
});

// Whoever signs in next must not find them.
addEventListener("submit", ({ target }) => {
  if (target instanceof Element && target.matches('[action="/logout"]')) draftIds().forEach(discardDraft);
});
