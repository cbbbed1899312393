// Sums of the overview's rows.

import { sumKnown } from "./format.js";

/** @import { Day } from "./types.js" */

const DAY_MS = 86_400_000;
/** The statuses that count for or against the pass rate. */
const JUDGED = ["passed", "unmet", "ungraded", "dead"];

/** @param {Day[]} rows */
export function tally(rows) {
  const sum = (/** @type {(row: Day) => number} */ part) => rows.reduce((total, row) => total + part(row), 0);
  const having = (/** @type {string[]} */ ...names) =>
    sum(({ statuses }) => names.reduce((total, name) => total + (statuses[name] ?? 0), 0));
  const [runs, passed, judged] = [sum((row) => row.runs), having("passed"), having(...JUDGED)];
  const worked = runs - having("ignored");
  return {
    runs,
    passed,
    judged,
    passRate: judged > 0 ? passed / judged : null,
    attemptsPerRun: worked > 0 ? Math.round((sum((row) => row.attempts) / worked) * 10) / 10 : null,
    tokens: sum((row) => row.tokens),
    cost: sumKnown(rows.map((row) => row.cost_usd)),
  };
}

/** A tally for every day, those with no run included. @param {Day[]} rows @param {string} since @param {number} length */
export function tallyByDay(rows, since, length) {
  return Array.from({ length }, (_, index) => {
    const day = new Date(Date.parse(since) + index * DAY_MS).toISOString().slice(0, 10);
    return { day, ...tally(rows.filter((row) => row.day === day)) };
  });
}
