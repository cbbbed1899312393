// One backtest's report: its figures, the versions that it compares, its cases, and the commits that it left out.

import { get, pathOf } from "./api.js";
import { backtestHref, costPerSolved, outcome, rate } from "./backtest-parts.js";
import { h } from "./dom.js";
import { NONE, capitalised, count, duration, interval, number, percent } from "./format.js";
import { card, notice, pageHead, prose, table, time } from "./widgets.js";

/** @import { Backtest, BacktestResult, BacktestSummary, Estimate } from "./types.js" */

/** @param {string} id */
export async function backtestPage(id) {
  /** @type {Backtest} */
  const report = await get(pathOf("backtests", id));
  const { agent, repo, commits, cases, versions, caveats } = report;
  const cutShort = notice("warn", "The budget ran out, so these figures are of only some of the cases.");
  return h(
    "div",
    { class: "backtest" },
    pageHead(`Backtest of ${agent}`, [
      `${count(cases, "case")} from ${count(commits, "commit")} of ${repo}, `,
      time(report.ended_at),
      versions.length > 1 ? `. The first figures are those of ${versions[0].label}.` : ".",
    ]),
    !report.is_complete && cutShort,
    headline(versions[0].summary),
    versions.length > 1 && comparison(report),
    card("Caveats", null, h("ul", { class: "advice" }, caveats.map((caveat) => h("li", {}, caveat)))),
    casesCard(report),
    report.left_out.length > 0 && leftOutCard(report),
  );
}

/** @param {BacktestSummary} summary */
const timePerSolved = ({ seconds_per_solved: seconds }) => (seconds === null ? NONE : duration(seconds * 1000));

/** @param {BacktestSummary} summary */
function headline(summary) {
  const { cases, faults, solved, passed, passed_was_right: wasRight, solved_rate: solvedRate } = summary;
  const share = (/** @type {number} */ part, /** @type {string} */ whole, /** @type {Estimate} */ known) =>
    `${number(part)} of ${whole} ${interval(known, percent)}`;
  const tiles = [
    wasRight
      ? ["“Passed” was right", percent(wasRight.value), share(summary.passed_and_solved, `${passed} passed`, wasRight)]
      : ["“Passed” was right", NONE, "No run passed"],
    ["Solved", cases > 0 ? percent(solvedRate.value) : NONE, share(solved, count(cases, "case"), solvedRate)],
    ["Cost a solved case", costPerSolved(summary), solved > 0 ? `and ${timePerSolved(summary)}` : "None was solved"],
    ["Gained by retries", count(summary.gained_by_retries, "case"), `${number(summary.lost_by_retries)} lost`],
  ];
  const tile = (/** @type {string[]} */ [name, value, note]) =>
    h("div", { class: "card" }, h("dt", {}, name), h("dd", { class: "figure" }, value), h("dd", { class: "muted" }, note));
  return [
    h("dl", { class: "tiles" }, tiles.map(tile)),
    h(
      "p",
      { class: "muted small" },
      "A run has passed if the rubric accepts it. Its case is solved if the real commit's tests then pass. ",
      "In brackets are 95% intervals.",
      faults > 0 && ` Faults, which do not count, ended ${count(faults, "run")}.`,
    ),
  ];
}

/** @param {Backtest} report */
function comparison({ versions, recommendation }) {
  const rows = table(
    [
      { name: "Version", kind: "lead", cell: ({ label }) => label },
      { name: "“Passed” was right", kind: "number", cell: ({ summary }) => rate(summary.passed_was_right) },
      { name: "Solved", kind: "number", cell: ({ summary }) => rate(summary.solved_rate) },
      { name: "Cost a solved case", kind: "number", cell: ({ summary }) => costPerSolved(summary) },
      { name: "Time a solved case", kind: "number", cell: ({ summary }) => timePerSolved(summary) },
    ],
    versions,
    ({ label }) => label,
  );
  return card("Versions", null, recommendation && prose(recommendation), h("div", { class: "wide" }, rows));
}

/** @param {Backtest} report */
function casesCard({ id, versions }) {
  const resultsByVersion = versions.map(({ results }) => new Map(results.map((result) => [result.case, result])));
  const cases = [...new Map(resultsByVersion.flatMap((results) => [...results])).values()];
  const outcomes = versions.map(({ label }, index) => ({
    name: versions.length > 1 ? label : "Outcome",
    kind: versions.length > 1 ? "long" : "bare",
    cell: (/** @type {BacktestResult} */ row) => {
      const result = resultsByVersion[index].get(row.case);
      return result ? outcome(result) : h("span", { class: "muted" }, "not run");
    },
  }));
  const rows = table(
    [
      { name: "Case", kind: "lead", cell: (row) => h("a", { href: backtestHref(id, row.case) }, row.subject) },
      { name: "Commit", kind: "bare mono muted", cell: ({ commit }) => commit.slice(0, 8) },
      ...outcomes,
    ],
    cases,
    (row) => row.case,
  );
  return card("Cases", count(cases.length, "case"), h("div", { class: "wide" }, rows));
}

/** @param {Backtest} report */
function leftOutCard({ left_out: leftOut, left_out_by_reason: reasons }) {
  const rows = table(
    [
      { name: "Subject", kind: "lead", cell: ({ subject }) => subject },
      { name: "Commit", kind: "bare mono muted", cell: ({ commit }) => commit.slice(0, 8) },
      { name: "Why", kind: "bare long", cell: ({ reason, detail }) => capitalised(detail ? `${reason}: ${detail}` : reason) },
    ],
    leftOut,
    ({ commit }) => commit,
  );
  const tallies = reasons.map(({ reason, commits }) => h("li", {}, `${count(commits, "commit")}: ${reason}`));
  return card(
    "Left out",
    count(leftOut.length, "commit"),
    h("ul", { class: "advice" }, tallies),
    h("details", { class: "numbers" }, h("summary", {}, "Commit by commit"), rows),
  );
}
