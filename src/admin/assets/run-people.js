// What a run agreed with people, what it plans, and what they decided.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { href } from "./router.js";
import { badge, card, notice, prose } from "./widgets.js";

/** @import { Answer, RunDetail } from "./types.js" */

/** @param {RunDetail} run */
export function waitingNotice({ id, waits_for: question }) {
  const link = h("a", { href: href("approvals", { run: id }) }, "See what it asks");
  return question && notice("warn", h("strong", {}, "This run waits for a person. "), link);
}

/** @param {RunDetail} run */
export function goalCard({ goal }) {
  const items = goal.map((criterion) => h("li", {}, criterion));
  return goal.length > 0 && card("Goal", "What done means", h("ol", { class: "goal" }, items));
}

/** @param {string} line Such as "- [x] Read the guide". */
function planItem(line) {
  const [, box, text = line] = /^- \[([ x])\] (.*)$/.exec(line) ?? [];
  const [tone, label] = box === "x" ? ["good", "done"] : ["quiet", "to do"];
  const mark = h(
    "span",
    { class: `mark ${tone}`, role: "img", "aria-label": label },
    box === "x" && icon("check"),
  );
  return h("li", {}, mark, h("span", { class: "grow" }, text));
}

/** @param {RunDetail} run */
export const planCard = ({ plan }) =>
  plan && card("Plan", null, h("ul", { class: "rows" }, plan.split("\n").map(planItem)));

/** @param {Answer} answer */
function decision({ question, verdict, note, by, at }) {
  const when = h("time", { class: "muted small", datetime: at, title: at }, moment(at));
  return h(
    "li",
    { "data-key": question },
    h("div", { class: "grow" }, h("div", {}, h("strong", {}, by)), when, note && prose(note)),
    badge(verdict === "said" ? "answered" : verdict),
  );
}

/** @param {RunDetail} run */
export const decisionsCard = ({ answers }) =>
  answers.length > 0 && card("Decisions", null, h("ul", { class: "rows" }, answers.map(decision)));
