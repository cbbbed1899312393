// The stored reports of `ratchetd backtest`, newest first.

import { get } from "./api.js";
import { backtestHref, costPerSolved, rate } from "./backtest-parts.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { backtestCasePage } from "./page-backtest-case.js";
import { backtestPage } from "./page-backtest.js";
import { empty, pageHead, table, tag, time } from "./widgets.js";

/** @import { BacktestHeadline, Page } from "./types.js" */
/** @import { Column } from "./widgets.js" */

/** The figures are those of the baseline. @type {Column<BacktestHeadline>[]} */
const COLUMNS = [
  { name: "Agent", kind: "lead", cell: title },
  { name: "“Passed” was right", kind: "number", cell: ({ versions }) => rate(versions[0].summary.passed_was_right) },
  { name: "Solved", kind: "number", cell: ({ versions }) => rate(versions[0].summary.solved_rate) },
  { name: "Cost a solved case", kind: "number", cell: ({ versions }) => costPerSolved(versions[0].summary) },
  { name: "Cases", kind: "number", cell: ({ cases }) => number(cases) },
  { name: "Ended", kind: "number bare muted", cell: ({ ended_at: at }) => time(at) },
];

/** @param {BacktestHeadline} report */
function title({ id, agent, versions, is_complete: isComplete }) {
  const others = versions.length > 1 ? `, and ${count(versions.length - 1, "other version")}` : "";
  return [
    h("div", { class: "actions" }, h("a", { href: backtestHref(id) }, agent), !isComplete && tag("cut short", "warn")),
    h("div", { class: "muted small" }, versions[0].label, others),
  ];
}

/** The address names no report, a report, or a report and one of its cases. @type {Page} */
export async function backtestsPage({ id }) {
  const [reportId, caseId] = id.split("/");
  if (caseId) return backtestCasePage(reportId, caseId);
  if (reportId) return backtestPage(reportId);

  /** @type {{backtests: BacktestHeadline[]}} */
  const { backtests } = await get("backtests");
  const none = empty(
    "history",
    "No backtests yet",
    h("code", {}, "ratchetd backtest <agent>"),
    " runs an agent on the repository's own past commits, and checks its work with their tests.",
  );
  return h(
    "div",
    {},
    pageHead("Backtests", "What each agent would have done with the repository's past commits."),
    h("div", { class: "card flush" }, backtests.length > 0 ? table(COLUMNS, backtests, (report) => report.id) : none),
  );
}
