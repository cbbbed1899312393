// Each attempt's criteria, with their reasons.

import { diffView } from "./diff.js";
import { h } from "./dom.js";
import { number, words } from "./format.js";
import { icon } from "./icons.js";
import { markdown } from "./markdown.js";
import { output, tag, toneOf } from "./widgets.js";

/** @import { Grade, RunDetail } from "./types.js" */

/** @param {Pick<Grade, "id" | "outcome">} grade */
export function mark({ id, outcome }) {
  const label = `${id}: ${words(outcome)}`;
  const shape = outcome === "passed" ? "check" : outcome === "failed" ? "cross" : "dash";
  return h(
    "span",
    { class: `mark ${toneOf(outcome)}`, role: "img", title: label, "aria-label": label },
    icon(shape),
  );
}

/** @param {Grade} grade */
function criterion(grade) {
  const { id, outcome, error, reason } = grade;
  const head = h(
    "div",
    { class: "actions" },
    h("strong", {}, id),
    h("span", { class: "muted" }, words(outcome), error > 0 && `, adds ${number(error)}`),
    grade.base_was_red && tag("the base was red", "warn"),
  );
  const log =
    grade.output && h("details", {}, h("summary", { class: "muted" }, "Output"), output(grade.output));
  return h(
    "li",
    { "data-key": id },
    mark(grade),
    h("div", { class: "grow" }, head, reason && markdown(reason), log),
  );
}

/** @param {RunDetail} run */
export function gradeList({ attempts, best_index: best }) {
  return attempts.flatMap(({ grades, answer, diff }, index) => {
    if (grades.length === 0) return [];
    const name = h(
      "span",
      { class: "grow actions" },
      h("strong", {}, `Attempt ${index + 1}`),
      index === best && tag("best", "busy"),
    );
    const made =
      index !== best &&
      h(
        "details",
        { class: "made" },
        h("summary", { class: "muted" }, "What it answered"),
        markdown(answer),
        diff && diffView(diff),
      );
    return h(
      "details",
      { class: "fold", open: index === best || attempts.length <= 3, "data-key": index },
      h("summary", {}, name, h("span", { class: "marks" }, grades.map(mark))),
      h("ul", { class: "criteria" }, grades.map(criterion)),
      made,
    );
  });
}
