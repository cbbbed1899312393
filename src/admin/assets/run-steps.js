// A run's steps as a tree: attempts, the model calls in each, and the tools that each call asked for.
// A sub-agent's steps are a tree of their own, under the call that started it.

import { h } from "./dom.js";
import { compact, dollars, duration, moment, number, sumKnown } from "./format.js";
import { icon } from "./icons.js";
import { moreButtons } from "./run-input.js";
import { output, tag } from "./widgets.js";

/** @import { RunDetail, Step } from "./types.js" */

/** How many numbers of a path lead to a sub-agent: an attempt, a model call, and which sub-agent. */
const PATH_LENGTH_PER_SUBAGENT = 3;

/** Splits where the path changes at `depth`. @param {Step[]} steps @param {number} depth */
function groupByPath(steps, depth) {
  /** @type {{position: number | undefined, steps: Step[]}[]} */
  const groups = [];
  for (const step of steps) {
    const [position, last] = [step.path[depth], groups.at(-1)];
    if (last && last.position === position) last.steps.push(step);
    else groups.push({ position, steps: [step] });
  }
  return groups;
}

/** Steps can overlap, as an engine's do, and time that they share counts once. @param {Step[]} steps */
export function activeTime(steps) {
  const spans = steps.map(({ at, duration_ms: took }) => ({ start: Date.parse(at) - took, end: Date.parse(at) }));
  let [total, reached] = [0, -Infinity];
  for (const { start, end } of spans.sort((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

/** A call that went well needs no label. @param {Step} step */
function statusTag({ status }) {
  if (status === "pending") return tag("pending");
  if (status === "in_progress") return tag("running", "busy");
  if (status === "failed") return tag("failed", "bad");
  return status === "unknown" && tag("no result", "warn");
}

/** @param {Step[]} steps */
function meters(steps) {
  const tokens = sumKnown(steps.map((step) => step.tokens));
  const cost = sumKnown(steps.map((step) => step.cost_usd));
  const took = activeTime(steps);
  return h(
    "span",
    { class: "meters" },
    h("span", { class: "roomy" }, tokens ? `${compact(tokens)} tok` : ""),
    h("span", {}, cost ? dollars(cost) : ""),
    h("span", { title: moment(steps[0].at) }, took ? duration(took) : ""),
  );
}

/** @param {string} run Its ID. @param {Step} step @param {HTMLElement[]} [children] */
function stepItem(run, step, children = []) {
  const text = step.text?.trim() ? step.text : "";
  const preview = text && h("span", { class: "muted" }, ` ${text.slice(0, 160)}`);
  const line = [
    icon(step.kind),
    h("span", { class: text ? "grow clip" : "grow" }, step.title, preview),
    statusTag(step),
    meters([step]),
  ];
  const attributes = { class: `step ${step.kind}${step.is_error ? " is-error" : ""}` };
  const more = moreButtons(run, step);
  return h(
    "li",
    {},
    text || more
      ? h("details", {}, h("summary", attributes, line), text && output(text), more)
      : h("div", attributes, line),
    children.length > 0 && h("ol", {}, children),
  );
}

/**
 * One attempt's steps, each under the model's reply that led to it.
 * @param {string} run @param {Step[]} steps @param {number} depth How many sub-agents the attempt is within.
 * @returns {HTMLElement[]}
 */
function callItems(run, steps, depth) {
  return groupByPath(steps, depth * PATH_LENGTH_PER_SUBAGENT + 1).flatMap(({ position, steps: inCall }) => {
    // A summary for a new conversation is a reply too, and may share the call's number. So may all of an
    // engine's replies, and its answer.
    const replies = inCall.flatMap(({ kind, within }, index) =>
      position && (kind === "model" || kind === "engine") && within.length === depth ? [index] : [],
    );
    return [
      // What comes before the reply, such as a fault, was not caused by it.
      ...stepItems(run, inCall.slice(0, replies[0]), depth),
      ...replies.map((at, nth) =>
        stepItem(run, inCall[at], stepItems(run, inCall.slice(at + 1, replies[nth + 1]), depth)),
      ),
    ];
  });
}

/**
 * Sub-agents that work at once have their steps interleaved, so each one's are gathered where it began.
 * @param {string} run @param {Step[]} steps @param {number} depth
 */
function stepItems(run, steps, depth) {
  const subagentOf = (/** @type {Step} */ { within, path }) =>
    within.length > depth ? path[depth * PATH_LENGTH_PER_SUBAGENT + 2] : undefined;
  // Sub-agents that work together are listed in the order of their calls, whichever was quickest.
  const positions = [...new Set(steps.flatMap((step) => subagentOf(step) ?? []))].sort((a, b) => a - b);
  const seen = new Set();
  return steps.flatMap((step) => {
    const subagent = subagentOf(step);
    if (subagent === undefined) return [stepItem(run, step)];
    if (seen.has(subagent)) return [];
    const position = positions[seen.size];
    seen.add(subagent);
    const own = steps.filter((other) => subagentOf(other) === position);
    return [subagentItem(run, position, own, depth + 1)];
  });
}

/**
 * @param {string} run @param {number} position Counted from 1. @param {Step[]} steps
 * @param {number} depth The number of enclosing sub-agents, including this one.
 */
function subagentItem(run, position, steps, depth) {
  const name = h("strong", {}, steps[0].within[depth - 1]);
  const summary = h(
    "summary",
    { class: "step" },
    h("span", { class: "grow actions" }, name, tag(`sub-agent ${position}`)),
    meters(steps),
  );
  const items = groupByPath(steps, depth * PATH_LENGTH_PER_SUBAGENT).flatMap((attempt) =>
    callItems(run, attempt.steps, depth),
  );
  return h(
    "li",
    { "data-key": `sub-agent ${position}` },
    h("details", { class: "subagent", open: true }, summary, h("ol", {}, items)),
  );
}

/** @param {RunDetail} run @param {number} position Counted from 1. @param {Step[]} steps */
function attemptItem(run, position, steps) {
  const [error, isBest] = [run.errors[position - 1], run.best_index === position - 1];
  const summary = h(
    "summary",
    { class: "step" },
    h(
      "span",
      { class: "grow actions" },
      h("strong", {}, `Attempt ${position}`),
      error !== undefined && tag(`error ${number(error)}`, error > 0 ? "warn" : "good"),
      isBest && tag("best", "busy"),
    ),
    meters(steps),
  );
  const open = isBest || position >= run.attempts.length;
  return h(
    "li",
    { "data-key": position },
    h("details", { class: "attempt", open }, summary, h("ol", {}, callItems(run.id, steps, 0))),
  );
}

/** @param {RunDetail} run */
export function stepTree(run) {
  const items = groupByPath(run.steps, 0).flatMap(({ position, steps }) =>
    position ? attemptItem(run, position, steps) : steps.map((step) => stepItem(run.id, step)),
  );
  return h("ol", { class: "tree" }, items);
}
