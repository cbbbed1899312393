// A run's steps as a tree: attempts, the model calls in each, and the tools that each call asked for.
// A sub-agent's steps are a tree of their own, under the call that started it.

import { h } from "./dom.js";
import { compact, dollars, duration, moment, number, sumKnown } from "./format.js";
import { icon } from "./icons.js";
import { output, tag } from "./widgets.js";

/** @import { RunDetail, Step } from "./types.js" */

/** How many numbers of a path lead to a sub-agent: an attempt, a model call, and which sub-agent. */
const LEVEL = 3;

/** Splits where the path changes at `depth`. @param {Step[]} steps @param {number} depth */
function stretches(steps, depth) {
  /** @type {{place: number | undefined, steps: Step[]}[]} */
  const groups = [];
  for (const step of steps) {
    const [place, last] = [step.path[depth], groups.at(-1)];
    if (last && last.place === place) last.steps.push(step);
    else groups.push({ place, steps: [step] });
  }
  return groups;
}

/** @param {Step[]} steps */
export const timeAtWork = (steps) => steps.reduce((sum, step) => sum + step.duration_ms, 0);

/** @param {Step[]} steps */
function meters(steps) {
  const tokens = sumKnown(steps.map((step) => step.tokens));
  const cost = sumKnown(steps.map((step) => step.cost_usd));
  const took = timeAtWork(steps);
  return h(
    "span",
    { class: "meters" },
    h("span", { class: "roomy" }, tokens ? `${compact(tokens)} tok` : ""),
    h("span", {}, cost ? dollars(cost) : ""),
    h("span", { title: moment(steps[0].at) }, took ? duration(took) : ""),
  );
}

/** @param {Step} step @param {HTMLElement[]} [children] */
function stepItem(step, children = []) {
  const text = step.text?.trim() ? step.text : "";
  const preview = text && h("span", { class: "muted" }, ` ${text.slice(0, 160)}`);
  const line = [
    icon(step.kind),
    h("span", { class: text ? "grow clip" : "grow" }, step.title, preview),
    meters([step]),
  ];
  const attributes = { class: `step ${step.kind}${step.is_error ? " is-error" : ""}` };
  return h(
    "li",
    {},
    text ? h("details", {}, h("summary", attributes, line), output(text)) : h("div", attributes, line),
    children.length > 0 && h("ol", {}, children),
  );
}

/**
 * One attempt's steps, each under the model's reply that led to it.
 * @param {Step[]} steps @param {number} depth How many sub-agents the attempt is within.
 * @returns {HTMLElement[]}
 */
function callItems(steps, depth) {
  return stretches(steps, depth * LEVEL + 1).flatMap(({ place, steps: inCall }) => {
    // A summary for a new conversation is a reply too, and may share the call's number.
    const replies = inCall.flatMap(({ kind, within }, index) =>
      place && kind === "model" && within.length === depth ? [index] : [],
    );
    return [
      // What comes before the reply, such as a fault, is not its doing.
      ...doings(inCall.slice(0, replies[0]), depth),
      ...replies.map((at, nth) =>
        stepItem(inCall[at], doings(inCall.slice(at + 1, replies[nth + 1]), depth)),
      ),
    ];
  });
}

/**
 * Sub-agents that work at once have their steps interleaved, so each one's are gathered where it began.
 * @param {Step[]} steps @param {number} depth
 */
function doings(steps, depth) {
  const subagentOf = (/** @type {Step} */ { within, path }) =>
    within.length > depth ? path[depth * LEVEL + 2] : undefined;
  const seen = new Set();
  return steps.flatMap((step) => {
    const place = subagentOf(step);
    if (place === undefined) return [stepItem(step)];
    if (seen.has(place)) return [];
    seen.add(place);
    const own = steps.filter((other) => subagentOf(other) === place);
    return [subagentItem(place, own, depth + 1)];
  });
}

/** @param {number} place Counted from 1. @param {Step[]} steps @param {number} depth Counts this one. */
function subagentItem(place, steps, depth) {
  const name = h("strong", {}, steps[0].within[depth - 1]);
  const summary = h(
    "summary",
    { class: "step" },
    h("span", { class: "grow actions" }, name, tag(`sub-agent ${place}`)),
    meters(steps),
  );
  const items = stretches(steps, depth * LEVEL).flatMap((attempt) => callItems(attempt.steps, depth));
  return h(
    "li",
    { "data-key": `sub-agent ${place}` },
    h("details", { class: "subagent", open: true }, summary, h("ol", {}, items)),
  );
}

/** @param {RunDetail} run @param {number} place Counted from 1. @param {Step[]} steps */
function attemptItem(run, place, steps) {
  const [error, isBest] = [run.errors[place - 1], run.best_index === place - 1];
  const summary = h(
    "summary",
    { class: "step" },
    h(
      "span",
      { class: "grow actions" },
      h("strong", {}, `Attempt ${place}`),
      error !== undefined && tag(`error ${number(error)}`, error > 0 ? "warn" : "good"),
      isBest && tag("best", "busy"),
    ),
    meters(steps),
  );
  const open = isBest || place >= run.attempts.length;
  return h(
    "li",
    { "data-key": place },
    h("details", { class: "attempt", open }, summary, h("ol", {}, callItems(steps, 0))),
  );
}

/** @param {RunDetail} run */
export function stepTree(run) {
  const items = stretches(run.steps, 0).flatMap(({ place, steps }) =>
    place ? attemptItem(run, place, steps) : steps.map((step) => stepItem(step)),
  );
  return h("ol", { class: "tree" }, items);
}
