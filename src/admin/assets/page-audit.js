// Who asked for what, and what came of it. The filters and the page are in the address, so a view can be shared.

import { ApiError, get } from "./api.js";
import { h } from "./dom.js";
import { capitalised, count, moment, words } from "./format.js";
import { href, runHref } from "./router.js";
import { badge, empty, pageHead, select, table } from "./widgets.js";

/** @import { AuditEntry, Page } from "./types.js" */
/** @import { Column } from "./widgets.js" */
/** @typedef {Record<string, string>} Filters */

const PAGE_SIZE = 50;
const FILTERS = ["by", "action", "outcome", "target", "since", "until"];
const OUTCOMES = ["done", "unchanged", "refused", "failed", "unknown"];

/** The ID of a question or a dead letter starts with its run's. @param {string} target */
const toRun = (target) => runHref(target.split("-")[0]);
/** @param {string} proposal */
const toProposal = (proposal) => href("improvements", { proposal });
/** @param {string} agent */
const toAgent = (agent) => href("runs", { agent });

/**
 * Each action, and the page of its target if there is one. IDs of all kinds look alike, so only the action can tell.
 * @type {Record<string, ((target: string) => string) | null>}
 */
const ACTIONS = {
  accept: toProposal,
  "add case": toRun,
  answer: toRun,
  approve: toRun,
  backtest: () => href("backtests"),
  cancel: toRun,
  drop: toRun,
  fire: () => href("schedules"),
  forget: null,
  improve: () => href("improvements"),
  pause: toAgent,
  rate: toRun,
  reject: (target) => (/-q\d+$/.test(target) ? toRun(target) : toProposal(target)),
  reload: () => href("workers"),
  "remove case": null,
  rerun: toRun,
  resume: toAgent,
  retry: toRun,
  rollback: toProposal,
  save: () => href("improvements"),
  submit: toRun,
  undo: null,
};

/** @param {AuditEntry} entry */
function targetCell({ action, target }) {
  const address = ACTIONS[action]?.(target);
  return address ? h("a", { href: address }, target) : target;
}

/** @type {Column<AuditEntry>[]} */
const COLUMNS = [
  { name: "Action", kind: "bare", cell: ({ action }) => h("strong", {}, capitalised(words(action))) },
  { name: "Target", kind: "bare mono long", cell: targetCell },
  {
    name: "Outcome",
    kind: "bare long",
    cell: ({ outcome, reason }) => [badge(outcome), reason && h("div", { class: "muted small" }, reason)],
  },
  { name: "By", kind: "long", cell: ({ by }) => by },
  {
    name: "When",
    kind: "number bare muted",
    cell: ({ at }) => h("time", { datetime: at, title: at }, moment(at)),
  },
];

/** @type {Page} */
export async function auditPage({ query }) {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, query.get(name) ?? ""]));
  const before = query.get("before") ?? "";
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const list = await get("audit", { ...filters, zone, before, limit: String(PAGE_SIZE) }).then(
    (found) => results(found, filters, before),
    (error) => {
      // The form must stay, so that a mistyped filter can be put right.
      if (!(error instanceof ApiError) || error.status !== 400) throw error;
      return empty("fault", "That filter cannot be used", capitalised(error.message));
    },
  );
  return h(
    "div",
    {},
    pageHead("Audit log", "Who asked for what, and what came of it. Newest first."),
    filterForm(filters),
    h("section", { class: "card flush", "aria-label": "Actions" }, list),
  );
}

/** @param {Filters} filters */
function filterForm(filters) {
  const apply = (/** @type {Event} */ event) => {
    event.preventDefault();
    const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    const chosen = FILTERS.map((name) => [name, String(data.get(name)).trim()]);
    location.hash = href("audit", Object.fromEntries(chosen));
  };
  const choice = (/** @type {string} */ name, /** @type {string[]} */ values) => {
    const options = [["", "Any"], ...values.map((value) => [value, value])];
    return h("label", {}, capitalised(name), select(name, options, filters[name]));
  };
  const text = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    h("label", {}, capitalised(name), h("input", { name, placeholder, value: filters[name], autocomplete: "off" }));
  return h(
    "form",
    { class: "filters", role: "search", onchange: apply, onsubmit: apply },
    text("by", "A name"),
    choice("action", Object.keys(ACTIONS)),
    choice("outcome", OUTCOMES),
    text("target", "ID or agent"),
    text("since", "today, or a date"),
    text("until", "today, or a date"),
    h("button", { hidden: true }, "Apply"),
    Object.values(filters).some(Boolean) && h("a", { class: "button", href: href("audit") }, "Clear"),
  );
}

/** @param {{entries: AuditEntry[], next: number | null}} page @param {Filters} filters @param {string} before */
function results({ entries, next }, filters, before) {
  if (entries.length === 0 && !before) {
    return Object.values(filters).some(Boolean)
      ? empty("audit", "No action matches", "Loosen a filter, or clear them all.")
      : empty("audit", "No actions yet", "Each decision, cancel, retry, drop, pause and fire is recorded here.");
  }
  const link = (/** @type {string} */ label, /** @type {string} */ cursor) =>
    h("a", { class: "button", "data-key": label, href: href("audit", { ...filters, before: cursor }) }, label);
  const pager = h(
    "nav",
    { class: "pager", "aria-label": "Paging" },
    h("span", { class: "muted" }, count(entries.length, "action")),
    before && link("Newest", ""),
    next !== null && link("Older", String(next)),
  );
  return [table(COLUMNS, entries, ({ at, action, target }) => `${at} ${action} ${target}`), pager];
}
