// What the three backtest pages have in common.

import { h } from "./dom.js";
import { NONE, compact, dollars, interval, percent } from "./format.js";
import { tag } from "./widgets.js";

/** @import { BacktestResult, BacktestSummary, Estimate } from "./types.js" */

/** @param {...string} ids A report's ID, and perhaps that of one of its cases. */
export const backtestHref = (...ids) => `#/backtests/${ids.map(encodeURIComponent).join("/")}`;

/** @param {Estimate | null} known */
export const rate = (known) =>
  known ? [percent(known.value), " ", h("span", { class: "muted" }, interval(known, percent))] : NONE;

/** A model with no price is measured in tokens. @param {BacktestSummary} summary */
export function costPerSolved({ cost_usd_per_solved: usd, tokens_per_solved: tokens }) {
  if (usd !== null) return dollars(usd);
  return tokens === null ? NONE : `${compact(tokens)} tokens`;
}

/** @param {BacktestResult} result */
export function outcome({ fault, solved, false_pass: isFalsePass, status }) {
  if (fault) return tag("fault", "quiet");
  if (isFalsePass) return tag("passed, not solved", "bad");
  if (!solved) return tag("not solved", "warn");
  return tag(status === "unmet" ? "solved, not passed" : "solved", "good");
}
