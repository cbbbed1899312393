// Renders the little Markdown that replies and reasons use: code, bold and italics. Everything else, links and
// HTML included, stays as it was written.

import { h } from "./dom.js";

const BLOCK = /^```.*\n([^]*?)^```$/m;
const MARKED = /(`[^`\n]+`|\*\*[^*`\n]+\*\*|(?<!\S)_[^_`\n]+_(?!\w))/;

/** @param {string} part One match of MARKED. */
function marked(part) {
  if (part.startsWith("**")) return h("strong", {}, part.slice(2, -2));
  return h(part.startsWith("`") ? "code" : "em", {}, part.slice(1, -1));
}

/** Renders everything but code blocks. @param {string} text */
export const inline = (text) =>
  text.split(MARKED).map((part, index) => (index % 2 === 1 ? marked(part) : part));

/** @param {string} text */
export function emphasised(text) {
  const block = (/** @type {string} */ code) => h("pre", { class: "output", tabindex: 0 }, code);
  const parts = text.split(BLOCK).map((part, index) => (index % 2 === 1 ? block(part) : inline(part)));
  return h("div", { class: "prose" }, parts);
}
