// A run's steps as a tree: attempts, the model calls in each, and the tools that each call asked for.

import { h } from "./dom.js";
import { compact, dollars, duration, moment, number, sumKnown } from "./format.js";
import { icon } from "./icons.js";
import { output, tag } from "./widgets.js";

/** @import { RunDetail, Step } from "./types.js" */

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
export const timeAtWork = (steps) => steps.reduce((sum, step) => sum + step.took_ms, 0);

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

/** @param {Step} step @param {Step[]} [children] @returns {HTMLElement} */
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
    children.length > 0 &&
      h(
        "ol",
        {},
        children.map((child) => stepItem(child)),
      ),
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
  const items = stretches(steps, 1).flatMap(({ place: call, steps: inCall }) => {
    // What comes before the reply, such as a fault, is not its doing.
    const reply = call ? inCall.findIndex(({ kind }) => kind === "model") : -1;
    if (reply < 0) return inCall.map((step) => stepItem(step));
    return inCall
      .slice(0, reply + 1)
      .map((step, index) => stepItem(step, index === reply ? inCall.slice(reply + 1) : []));
  });
  const open = isBest || place >= run.attempts.length;
  return h(
    "li",
    { "data-key": place },
    h("details", { class: "attempt", open }, summary, h("ol", {}, items)),
  );
}

/** @param {RunDetail} run */
export function stepTree(run) {
  const items = stretches(run.steps, 0).flatMap(({ place, steps }) =>
    place ? attemptItem(run, place, steps) : steps.map((step) => stepItem(step)),
  );
  return h("ol", { class: "tree" }, items);
}
