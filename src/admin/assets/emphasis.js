// The little Markdown that replies and reasons lean on: code, bold and italics. Everything else, links and
// HTML included, stays as it was written.

import { h } from "./dom.js";

const MARKED = /(^```.*\n[^]*?^```$|`[^`\n]+`|\*\*[^*`\n]+\*\*|(?<!\S)_[^_`\n]+_(?!\w))/m;

/** @param {string} part One match of MARKED. */
function marked(part) {
  if (part.startsWith("```")) {
    return h("pre", { class: "output", tabindex: 0 }, part.slice(part.indexOf("\n") + 1, -3));
  }
  if (part.startsWith("**")) return h("strong", {}, part.slice(2, -2));
  return h(part.startsWith("`") ? "code" : "em", {}, part.slice(1, -1));
}

/** @param {string} text */
export function emphasised(text) {
  const parts = text.split(MARKED).map((part, index) => (index % 2 === 1 ? marked(part) : part));
  return h("div", { class: "prose" }, parts);
}
