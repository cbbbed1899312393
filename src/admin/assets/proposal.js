// One proposal: the fault, the change, its trial, and the buttons that decide it.

import { acceptButton, rejectButton } from "./actions.js";
import { fullDiff } from "./diff.js";
import { h } from "./dom.js";
import { capitalised, compact, count, dollars, interval, number, percent, words } from "./format.js";
import { markdown } from "./markdown.js";
import { noteField } from "./notes.js";
import { badge, facts, notice, externalLink, output, prose, runLink, table, time } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Comparison, Estimate, Finding, Proposal, Report, Tally } from "./types.js" */

/** More runs than this are folded away. */
const MAX_EVIDENCE_SHOWN = 12;

/** @type {Record<string, (subject: Element) => (string | Element)[]>} */
const FAULTS = {
  bad_arguments: (tool) => [tool, " is called with bad arguments"],
  missing_call: (tool) => ["The agent answers without calling ", tool],
  repetition: (tool) => ["The same ", tool, " call is repeated with the same result"],
  first_attempt_fails: (criterion) => [criterion, " fails on the first attempt"],
  rejected: () => ["A person rejects the work"],
  thumbs_down: () => ["The answer gets a thumbs-down"],
  closed_unmerged: () => ["The pull request is closed unmerged"],
  style_drift: () => ["The answer drifts from the style that the prompt asks for"],
  unsupported_claim: () => ["The answer claims what the tool results do not show"],
  detector: (name) => ["The detector ", name, " fires"],
  judge_disagrees: () => ["The judge disagrees with people"],
  false_pass: () => ["The rubric passes work that fails the hidden tests"],
};

/** @param {Proposal} proposal */
export const isUndecided = ({ state }) => state === "open" || state === "stale";

/** @param {Proposal} proposal */
export function proposalCard(proposal) {
  const { id, agent, state, made_at, finding, pull_request, decided_by, note } = proposal;
  const about = h(
    "div",
    { class: "actions" },
    h("h2", {}, agent),
    badge(state),
    h("span", { class: "mono muted" }, id.slice(0, 8)),
    h("span", { class: "muted" }, time(made_at)),
  );
  const stale = notice(
    "warn",
    "The agent's files have changed since this trial. For a new one, run ",
    h("code", {}, `ratchetd improve ${agent}`),
    ".",
  );
  const decision = [
    noteField(id, "Note (a rejection's goes to the next proposer)"),
    h("footer", { class: "actions" }, state === "open" && acceptButton(proposal), rejectButton(id)),
  ];
  return h(
    "article",
    { class: "card proposal", "data-key": id, "aria-label": `Proposal ${id.slice(0, 8)}` },
    h("header", {}, about, pull_request && externalLink(pull_request, "Pull request")),
    state === "stale" && stale,
    facts([
      ["Finding", fault(finding)],
      ["Evidence", evidence(finding.runs)],
      ["Decided by", decided_by],
      ["Note", note && prose(note)],
    ]),
    isUndecided(proposal)
      ? [changeAndTrial(proposal), decision]
      : fold("grounds", "The change and its trial", changeAndTrial(proposal)),
  );
}

/** @param {string} key @param {string} title @param {Child} body */
const fold = (key, title, body) =>
  h("details", { class: "numbers", "data-key": key }, h("summary", {}, title), body);

/** @param {Finding} finding */
const fault = ({ kind, subject, runs, examined, rate }) => [
  ...(FAULTS[kind]?.(h("code", {}, subject)) ?? [capitalised(words(kind))]),
  `, in ${number(runs.length)} of ${count(examined, "run")} (${percent(rate)})`,
];

/** @param {string[]} runs */
function evidence(runs) {
  const links = (/** @type {string[]} */ ids) => h("div", { class: "actions" }, ids.map(runLink));
  const older = runs.slice(MAX_EVIDENCE_SHOWN);
  return [
    links(runs.slice(0, MAX_EVIDENCE_SHOWN)),
    older.length > 0 && fold("older", count(older.length, "older run"), links(older)),
  ];
}

/** The diff is never cut, since a decision covers all of it. @param {Proposal} proposal */
function changeAndTrial({ reason, diff, trial, finding, tried }) {
  const dropped = tried.map(({ why, diff: written }) =>
    // A reply that could not be read as an edit is kept as it came.
    h("li", {}, prose(capitalised(why)), written.startsWith("--- ") ? fullDiff(written) : output(written)),
  );
  return h(
    "div",
    { class: "matter" },
    h("h3", {}, "The proposer's reason (a model's words, unchecked)"),
    markdown(reason),
    h("h3", {}, "The change"),
    fullDiff(diff),
    h("h3", {}, "The trial, on cases that the proposer never saw"),
    comparison(trial, finding.kind === "judge_disagrees"),
    tried.length > 0 &&
      fold("dropped", count(tried.length, "dropped candidate"), h("ol", { class: "dropped" }, dropped)),
  );
}

/** A judge has only its agreement with people, and its cost. @param {Comparison} trial @param {boolean} isOfJudge */
function comparison({ before, after, overall, p_value, criteria }, isOfJudge) {
  /** @type {[string | false, Exclude<keyof Report, "cases">, (value: number) => string][]} */
  const measures = [
    [isOfJudge ? "Agreement with people" : "Pass rate", "pass_rate", percent],
    [!isOfJudge && "First-attempt pass rate", "first_attempt_pass_rate", percent],
    [!isOfJudge && "Attempts a case", "attempts", number],
    ["Tokens a case", "tokens", compact],
    [Boolean(before.cost_usd ?? after.cost_usd) && "Cost a case", "cost_usd", dollars],
  ];
  const side = (/** @type {string} */ name, /** @type {Report} */ report) => ({
    name,
    kind: "whole",
    cell: (/** @type {typeof measures[number]} */ [, field, format]) => estimate(report[field], format),
  });
  const rows = table(
    [{ name: "Measure", kind: "lead", cell: ([name]) => name }, side("Before", before), side("After", after)],
    measures.filter(([name]) => name),
    ([, field]) => field,
  );
  const tally = (/** @type {Tally} */ { better, worse }) =>
    `better on ${number(better)} and worse on ${number(worse)}`;
  const chance = p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`;
  const moved = Object.entries(criteria).filter(([, { better, worse }]) => better + worse > 0);
  return [
    h("p", {}, h("strong", {}, `${capitalised(tally(overall))} of ${count(before.cases, "case")} (${chance}).`)),
    rows,
    h(
      "p",
      { class: "muted small" },
      "In brackets are 95% intervals.",
      moved.map(([id, counts]) => [" ", h("code", {}, id), ` is ${tally(counts)}.`]),
    ),
  ];
}

/** @param {Estimate | null} known @param {(value: number) => string} format */
const estimate = (known, format) =>
  known ? [format(known.value), " ", h("span", { class: "muted" }, interval(known, format))] : "No price";
