// How each of an agent's harnesses did on live work, in the order of its log.

import { rollBackButton } from "./actions.js";
import { versionChart } from "./charts.js";
import { h } from "./dom.js";
import { NONE, compact, count, dollars, interval, number, percent } from "./format.js";
import { card, table, tag, time } from "./widgets.js";

/** @import { AgentLog, Estimate, Proposal, Version } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

/** This many fit on a phone. The table has them all. */
const MAX_PLOTTED = 20;
const Z = 1.96;

/** @type {Record<string, {tone: Tone, sign?: string}>} */
const CAUSES = {
  folder: { tone: "quiet" },
  promotion: { tone: "good", sign: "▲" },
  rollback: { tone: "warn", sign: "▼" },
};

/** The pass rate, with Wilson's 95% interval. @param {Version} version @returns {Estimate | null} */
function passRate({ passed, runs }) {
  if (runs === 0) return null;
  const [value, correction] = [passed / runs, (Z * Z) / runs];
  const [centre, margin] = [value + correction / 2, Z * Math.sqrt((value * (1 - value) + correction / 4) / runs)];
  const [low, high] = [centre - margin, centre + margin].map((end) => end / (1 + correction));
  return { value, low: Math.max(low, 0), high: Math.min(high, 1) };
}

/** @param {number | null} total @param {number} runs */
const perRun = (total, runs) => (total === null || runs === 0 ? null : total / runs);

/** @param {AgentLog} agent @param {Proposal[]} proposals */
export function versionsCard({ name, versions }, proposals) {
  // A rollback undoes the newest promotion that has not been rolled back.
  const newestPromotion = versions
    .flatMap(({ cause, proposal }) =>
      cause === "promotion" ? proposals.filter(({ id, state }) => id === proposal && state === "accepted") : [],
    )
    .at(-1);
  const none = versions.length > 0 ? "No run has been graded yet." : "No version has been recorded yet.";
  return card(
    name,
    [versions.length > 0 && count(versions.length, "version"), newestPromotion && rollBackButton(newestPromotion)],
    versions.some(({ runs }) => runs > 0) ? charts(versions) : h("p", { class: "muted" }, none),
    versions.length > 0 && numbers(versions),
  );
}

/** @param {Version[]} versions */
function charts(versions) {
  const plotted = versions.slice(-MAX_PLOTTED);
  const points = (/** @type {(version: Version) => {value: number | null} | null} */ measure) =>
    plotted.map((version) => ({
      name: version.harness.slice(0, 8),
      mark: CAUSES[version.cause],
      value: null,
      ...measure(version),
    }));
  // Dollars for only some versions would make the others look free.
  const cost = plotted.every(({ runs, cost_usd }) => runs === 0 || cost_usd !== null)
    ? { name: "Cost a run", format: dollars, points: points((version) => ({ value: perRun(version.cost_usd, version.runs) })) }
    : { name: "Tokens a run", format: compact, points: points((version) => ({ value: perRun(version.tokens, version.runs) })) };
  const marks = Object.entries(CAUSES).filter(([, { sign }]) => sign);
  return [
    h(
      "div",
      { class: "charts two" },
      versionChart({ name: "Pass rate", format: percent, points: points(passRate), tone: "good", max: 1 }),
      versionChart({ ...cost, tone: "busy" }),
    ),
    h(
      "p",
      { class: "legend actions muted small" },
      marks.map(([cause, { tone, sign }]) =>
        h("span", {}, h("span", { class: `toned ${tone}`, "aria-hidden": "true" }, sign), ` ${cause}`),
      ),
      h("span", {}, "Bars are 95% intervals."),
      new Set(plotted.map(({ harness }) => harness)).size < plotted.length &&
        h("span", {}, "A harness that comes twice shows all of its runs both times."),
      plotted.length < versions.length && h("span", {}, `These are the last ${MAX_PLOTTED} versions.`),
    ),
  ];
}

/** The charts' figures, for the keyboard and for screen readers. @param {Version[]} versions */
function numbers(versions) {
  const rate = (/** @type {Estimate | null} */ known) =>
    known ? [percent(known.value), " ", h("span", { class: "muted" }, interval(known, percent))] : NONE;
  const cause = (/** @type {Version} */ { cause: name, proposal, by }) => [
    tag(name, CAUSES[name]?.tone),
    proposal && [" of ", h("span", { class: "mono" }, proposal.slice(0, 8))],
    by && ` by ${by}`,
  ];
  const tokens = (/** @type {Version} */ version) => (version.runs > 0 ? compact(version.tokens / version.runs) : NONE);
  const rows = table(
    [
      { name: "Harness", kind: "bare mono", cell: ({ harness }) => harness.slice(0, 8) },
      { name: "Cause", kind: "bare long", cell: (version) => cause(version).flat() },
      { name: "Since", kind: "bare muted", cell: ({ at }) => time(at) },
      { name: "Graded runs", kind: "number", cell: ({ runs }) => number(runs) },
      { name: "Pass rate", kind: "number", cell: (version) => rate(passRate(version)) },
      { name: "Tokens a run", kind: "number", cell: tokens },
      { name: "Cost a run", kind: "number", cell: (version) => dollars(perRun(version.cost_usd, version.runs)) },
    ],
    versions,
    ({ at, harness }) => `${at} ${harness}`,
  );
  return h("details", { class: "numbers" }, h("summary", {}, "Version by version"), rows);
}
