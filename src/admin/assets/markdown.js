// Shows Markdown. The daemon parses it, and this builds elements from the tree, so no text is ever read as HTML.

import { h } from "./dom.js";
import { externalLink } from "./widgets.js";

/**
 * @typedef {object} Branch
 * @property {keyof HTMLElementTagNameMap} tag
 * @property {string} [href]
 * @property {number} [start]
 * @property {string} [align]
 * @property {Tree} children
 */
/** @typedef {(string | Branch)[]} Tree */

const TIMEOUT_MS = 5000;
/** The most characters in one request, which keeps it under the daemon's limit. A longer text stays plain. */
const MAX_BATCH_LENGTH = 200_000;

/** The trees of the last page that had any, so that a poll parses only what is new. @type {Map<string, Tree>} */
let trees = new Map();

/**
 * The text is plain until `renderMarkdown` reaches it.
 * @param {string} text @param {"brief" | "inline"} [style] A brief one scrolls early. An inline one continues its line.
 */
export const markdown = (text, style) =>
  h("div", { class: `prose markdown ${style ?? ""}`.trim(), tabindex: style === "brief" && 0 }, text);

/** Renders each `markdown` in a view that is about to be drawn. @param {Element} view */
export async function renderMarkdown(view) {
  const elements = [...view.querySelectorAll(".markdown")];
  if (elements.length === 0) return;
  const texts = new Set(elements.map((element) => element.textContent ?? ""));
  const known = new Map([...trees].filter(([text]) => texts.has(text)));
  const unknown = [...texts].filter((text) => !known.has(text) && text.length <= MAX_BATCH_LENGTH);
  for (const batch of batchesOf(unknown)) {
    for (const [index, tree] of (await parse(batch)).entries()) known.set(batch[index], tree);
  }
  trees = known;
  for (const element of elements) {
    const tree = known.get(element.textContent ?? "");
    if (!tree) continue;
    element.replaceChildren();
    for (const node of tree) element.append(build(node));
  }
}

/** @param {string[]} texts */
function batchesOf(texts) {
  /** @type {string[][]} */
  const batches = [];
  let room = -1;
  for (const text of texts) {
    if (text.length > room) {
      batches.push([]);
      room = MAX_BATCH_LENGTH;
    }
    batches[batches.length - 1].push(text);
    room -= text.length;
  }
  return batches;
}

/** After a failure the texts are still readable, and the next poll asks again. @param {string[]} texts */
async function parse(texts) {
  try {
    const response = await fetch("/markdown", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ texts }),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return /** @type {Tree[]} */ (response.ok ? (await response.json()).trees : []);
  } catch {
    return [];
  }
}

/** @param {string | Branch} node @returns {string | HTMLElement} */
function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, align } = node;
  const children = node.children.map(build);
  if (tag === "a") return h("span", { title: href }, externalLink(href ?? "", children));
  if (tag === "pre") return h("pre", { class: "output", tabindex: 0 }, children);
  if (tag === "table") return h("div", { class: "scrolls", tabindex: 0 }, h("table", {}, children));
  return h(tag, { start, class: align }, children);
}
