// One case of a backtest: what was asked, and each version's change beside the real commit's.

import { get, pathOf } from "./api.js";
import { backtestHref, outcome } from "./backtest-parts.js";
import { diffView } from "./diff.js";
import { h } from "./dom.js";
import { compact, count, dollars, duration } from "./format.js";
import { markdown } from "./markdown.js";
import { badge, card, facts, output, pageHead, prose, runLink } from "./widgets.js";

/** @import { BacktestCase } from "./types.js" */

const REMOVED_CASE = "The case has been removed.";

/** @param {string} reportId @param {string} caseId */
export async function backtestCasePage(reportId, caseId) {
  /** @type {BacktestCase} */
  const shown = await get(pathOf("backtests", reportId, "cases", caseId));
  const { backtest, agent, commit, subject, request, hidden_tests: tests } = shown;
  const testList = h(
    "details",
    { class: "numbers" },
    h("summary", {}, `${count(tests.length, "hidden test")} must pass`),
    output(tests.join("\n")),
  );
  return h(
    "div",
    { class: "backtest" },
    pageHead(subject, [
      "Commit ",
      h("span", { class: "mono" }, commit.slice(0, 12)),
      ", in ",
      h("a", { href: backtestHref(backtest) }, `the backtest of ${agent}`),
      ".",
    ]),
    card("Request", null, request === null ? remark(REMOVED_CASE) : markdown(request), tests.length > 0 && testList),
    shown.results.map((result) => resultCard(result, shown)),
  );
}

/** @param {string} text */
const remark = (text) => h("p", { class: "muted" }, text);

/** @param {BacktestCase["results"][number]} result @param {BacktestCase} shown */
function resultCard(result, { commit, true_diff: trueDiff }) {
  const { version, run, status, attempts, tokens, cost_usd: usd, seconds, why, fault, diff } = result;
  const spent = [count(attempts, "attempt"), `${compact(tokens)} tokens`, usd !== null && dollars(usd), duration(seconds * 1000)];
  const sides = [
    side("The agent's change", diff, "The run is older than retention.runs, and has been removed."),
    side("The real commit", trueDiff, REMOVED_CASE, `git show ${commit.slice(0, 12)}`),
  ];
  return card(
    `Version ${version}`,
    outcome(result),
    facts([
      ["Run", h("div", { class: "actions" }, runLink(run), badge(status))],
      ["Spent", spent.filter(Boolean).join(", ")],
      ["Hidden tests", why && prose(why)],
      ["Fault", fault && prose(fault)],
    ]),
    h("div", { class: "side-by-side" }, sides),
  );
}

/**
 * @param {string} title @param {string | null} diff @param {string} ifMissing
 * @param {string} [command] The command that prints the whole diff.
 */
function side(title, diff, ifMissing, command) {
  const absence = remark(diff === null ? ifMissing : "Nothing was changed.");
  return h("section", { "aria-label": title }, h("h3", {}, title), diff ? diffView(diff, command) : absence);
}
