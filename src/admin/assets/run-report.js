// What was checked of the best attempt, and what was not.

import { h } from "./dom.js";
import { markdown } from "./markdown.js";
import { mark } from "./run-grades.js";
import { card } from "./widgets.js";

/** @import { ReportRow, RunDetail } from "./types.js" */

/** @param {ReportRow} row */
function item(row) {
  const details = row.details.map((detail) =>
    h("div", {}, h("span", { class: "muted" }, `${detail.label}: `), markdown(detail.text, "inline")),
  );
  return h(
    "li",
    { "data-key": row.id },
    mark(row),
    h("div", { class: "grow" }, h("strong", {}, row.id), markdown(row.result), details),
  );
}

/** @param {string} title @param {HTMLElement[]} items */
const section = (title, items) =>
  items.length > 0 && h("div", {}, h("h3", {}, title), h("ul", { class: "criteria" }, items));

/** @param {RunDetail} run */
export function reportCard({ report, diff }) {
  if (!report || !diff) return null;
  const gaps = report.not_checked.map((gap) => h("li", {}, markdown(gap)));
  const [commit, base] = [report.commit, report.base].map((id) => id?.slice(0, 12));
  return card(
    "What was checked",
    base && (commit ? `Result on ${commit}, compared with ${base}` : `Result on ${base}, with the change`),
    section("Checked by code", report.by_code.map(item)),
    section("Opinion, and no proof", report.opinions.map(item)),
    section("Not checked", gaps),
  );
}
