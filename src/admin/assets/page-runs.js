// The list of runs. Its filters and its page are in the address, so a view can be shared.

import { ApiError, get } from "./api.js";
import { errorTrail } from "./charts.js";
import { h } from "./dom.js";
import { NONE, capitalised, compact, count, dollars, totalTokens } from "./format.js";
import { newRunButton } from "./new-run.js";
import { href, runHref } from "./router.js";
import { badge, empty, pageHead, select, table, tag, time } from "./widgets.js";
import { ZONE } from "./zone.js";

/** @import { Agent, Page, Run } from "./types.js" */
/** @import { Column } from "./widgets.js" */
/** @typedef {Record<string, string>} Filters */
/** @typedef {{runs: Run[], next: string | number | null}} Listing */

const PAGE_SIZE = 25;
const FILTERS = ["search", "agent", "status", "thread", "since", "until"];
const STATUSES = "queued running waiting passed done unmet ungraded ignored cancelled dead".split(" ");

/** @type {Column<Run>[]} */
const COLUMNS = [
  {
    name: "Request",
    kind: "lead",
    cell: (run) =>
      h("a", { class: "request", href: runHref(run.id) }, run.request.trim().slice(0, 300) || "(no text)"),
  },
  { name: "Status", kind: "bare", cell: (run) => [badge(run.status), run.dry_run && tag("dry run")] },
  { name: "Agent", kind: "bare", cell: (run) => run.agent },
  { name: "Errors", cell: (run) => (run.errors.length > 0 ? errorTrail(run.errors, run.best_index) : NONE) },
  { name: "Tokens", kind: "number roomy", cell: (run) => compact(totalTokens(run.tokens)) },
  { name: "Cost", kind: "number roomy", cell: (run) => dollars(run.cost_usd) },
  { name: "Received", kind: "number bare muted", cell: (run) => time(run.received_at) },
];

/** @type {Page} */
export async function runsPage({ query }, status) {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, query.get(name) ?? ""]));
  const before = query.get("before") ?? "";
  const listing = get("runs", { ...filters, before, zone: ZONE, limit: String(PAGE_SIZE) }).then(
    (found) => results(found, filters, before),
    (error) => {
      // The form must stay, so that a mistyped filter can be put right.
      if (!(error instanceof ApiError) || error.status !== 400) throw error;
      return empty("fault", "That filter cannot be used", capitalised(error.message));
    },
  );
  const [{ agents }, list] = await Promise.all([status, listing]);
  return h(
    "div",
    {},
    pageHead("Runs", `Newest first, and kept up to date. Since and Until go by the time in ${ZONE}.`, newRunButton(agents)),
    filterForm(filters, agents),
    h("section", { class: "card flush", "aria-label": "Runs" }, list),
  );
}

/** @param {Filters} filters @param {Agent[]} agents */
function filterForm(filters, agents) {
  const apply = (/** @type {Event} */ event) => {
    event.preventDefault();
    const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    location.hash = href(
      "runs",
      Object.fromEntries(FILTERS.map((name) => [name, String(data.get(name)).trim()])),
    );
  };
  const choice = (/** @type {string} */ name, /** @type {string[]} */ values) =>
    h(
      "label",
      {},
      capitalised(name),
      select(name, [["", "Any"], ...values.map((v) => [v, v])], filters[name]),
    );
  const text = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    h(
      "label",
      { class: name },
      capitalised(name),
      h("input", { name, placeholder, value: filters[name], autocomplete: "off" }),
    );
  return h(
    "form",
    { class: "filters", role: "search", onchange: apply, onsubmit: apply },
    text("search", "Words of a request or a reply"),
    choice(
      "agent",
      agents.map(({ name }) => name),
    ),
    choice("status", STATUSES),
    text("since", "today, or 2h"),
    text("until", "YYYY-MM-DD"),
    text("thread", "agent/slack/…"),
    h("button", { hidden: true }, "Apply"),
    Object.values(filters).some(Boolean) && h("a", { class: "button", href: href("runs") }, "Clear"),
  );
}

/** @param {Listing} listing @param {Filters} filters @param {string} before */
function results({ runs, next }, filters, before) {
  if (runs.length === 0 && !before && next === null) {
    return Object.values(filters).some(Boolean)
      ? empty("runs", "No run matches", "Loosen a filter, or clear them all.")
      : empty(
          "runs",
          "No runs yet",
          "Start one with New run. If you sent a message and expected one, see ",
          whyLink(),
          ".",
        );
  }
  const link = (/** @type {string} */ label, /** @type {string} */ cursor) =>
    h("a", { class: "button", "data-key": label, href: href("runs", { ...filters, before: cursor }) }, label);
  const pager = h(
    "nav",
    { class: "pager", "aria-label": "Paging" },
    h("span", { class: "muted" }, count(runs.length, "run")),
    before && link("Newest", ""),
    next !== null && link("Older", String(next)),
  );
  return [table(COLUMNS, runs, (run) => run.id), pager];
}

const whyLink = () => h("a", { href: href("ignored") }, "why nothing happened");
