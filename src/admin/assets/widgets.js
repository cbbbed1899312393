// The pieces that pages are made of.

import { h } from "./dom.js";
import { moment, relative, words } from "./format.js";
import { icon } from "./icons.js";
import { runHref } from "./router.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "warn" | "bad" | "busy" | "quiet"} Tone */

/** A cell with more characters wraps, so that one long name cannot push the other columns out of view. */
const MAX_UNBROKEN_CELL = 24;

/** @type {Record<Tone, string[]>} */
const STATES = {
  good: ["passed", "done", "sent", "merged", "ready", "active", "approved", "accepted"],
  warn: ["unmet", "ungraded", "waiting", "paused", "not_reached", "unverified", "expired", "stale", "rolled_back"],
  bad: ["dead", "failed", "missed", "not_ready", "rejected", "refused"],
  busy: ["queued", "running", "open"],
  quiet: [],
};

/** @param {string} state The state of a run, a grade, a delivery and so on. */
export const toneOf = (state) =>
  Object.entries(STATES).find(([, states]) => states.includes(state))?.[0] ?? "quiet";

/** @param {string} state */
export const badge = (state) =>
  h("span", { class: `badge ${toneOf(state)}`, "data-state": state }, words(state));

/** @param {string} text @param {Tone} [tone] */
export const tag = (text, tone = "quiet") => h("span", { class: `tag ${tone}` }, text);

/** @param {string} at */
export const time = (at) => h("time", { datetime: at, title: moment(at) }, relative(at));

/** @param {string} id */
export const runLink = (id) => h("a", { class: "mono", href: runHref(id) }, id.slice(0, 8));

/** Anything but an http(s) address stays text. @param {string} url @param {Child} text */
export function externalLink(url, text) {
  const isWeb = /^https?:\/\//i.test(url);
  return isWeb
    ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text)
    : h("span", {}, text);
}

/** @param {Child} title @param {Child} about @param {...Child} actions */
export function pageHead(title, about, ...actions) {
  return h(
    "header",
    { class: "page-head" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, about)),
    h("div", { class: "actions" }, ...actions),
  );
}

/** @param {string} title @param {Child} aside Shown beside the title. @param {...Child} body */
export function card(title, aside, ...body) {
  const head = h("header", {}, h("h2", {}, title), h("div", { class: "actions muted" }, aside));
  return h("section", { class: "card", "data-key": title, "aria-label": title }, head, ...body);
}

/** @param {IconName} name @param {string} title @param {...Child} advice */
export function empty(name, title, ...advice) {
  return h(
    "div",
    { class: "empty" },
    icon(name),
    h("strong", {}, title),
    h("p", { class: "muted" }, ...advice),
  );
}

/** @param {Tone} tone @param {...Child} content */
export const notice = (tone, ...content) => h("div", { class: `notice ${tone}` }, ...content);

/** Output, which scrolls by keyboard too. @param {string} text */
export const output = (text) => h("pre", { class: "output", tabindex: 0 }, text);

/** @param {string} text What a person or a model wrote. */
export const prose = (text) => h("div", { class: "prose" }, text);

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const row = (/** @type {[string, Child]} */ [name, value]) =>
    h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(row));
}

/**
 * @template Row
 * @typedef {{name: string, cell: (row: Row) => Child, kind?: string}} Column `kind` is a class for its cells.
 */

/**
 * On a phone each row becomes a block, so the roles are spelt out.
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows @param {(row: Row) => string} key
 */
export function table(columns, rows, key) {
  const heads = columns.map(({ name, kind }) => h("th", { scope: "col", class: kind }, name));
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      { role: "row", "data-key": key(row) },
      columns.map(({ name, cell, kind }) => {
        const element = h("td", { role: "cell", class: kind, "data-label": name }, cell(row));
        if ((element.textContent ?? "").length > MAX_UNBROKEN_CELL) element.classList.add("long");
        return element;
      }),
    );
  return h("table", { role: "table" }, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows.map(line)));
}

/** @param {string} name @param {string[][]} options Each a value and its label. @param {string} chosen */
export function select(name, options, chosen) {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const option = (/** @type {string[]} */ [value, label]) =>
    h("option", { value, selected: value === chosen, "data-key": value }, label);
  return h("select", { name }, all.map(option));
}
