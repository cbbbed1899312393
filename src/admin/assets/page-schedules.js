// Each schedule's last result and next times.

import { fireButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { badge, empty, pageHead, runLink, table, time } from "./widgets.js";

/** @import { Page, Schedule } from "./types.js" */
/** @import { Column } from "./widgets.js" */

/** @type {Column<Schedule>[]} */
const COLUMNS = [
  {
    name: "Schedule",
    kind: "lead",
    cell: ({ id, rule }) => [h("strong", {}, id), h("div", { class: "mono muted" }, rule)],
  },
  {
    name: "Last",
    kind: "whole",
    cell: ({ last }) =>
      last
        ? [badge(last.result), " ", time(last.due), last.run && [" · ", runLink(last.run)]]
        : h("span", { class: "muted" }, "never"),
  },
  {
    name: "Next",
    cell: ({ next }) =>
      next.length > 0
        ? [time(next[0]), next.map((at) => h("div", { class: "muted small" }, moment(at)))]
        : "Never",
  },
  { name: "Action", kind: "number bare", cell: ({ id }) => fireButton(id) },
];

/** @type {Page} */
export async function schedulesPage() {
  /** @type {{schedules: Schedule[]}} */
  const { schedules } = await get("schedules");
  const list =
    schedules.length > 0
      ? table(COLUMNS, schedules, ({ id }) => id)
      : empty(
          "clock",
          "No schedules",
          "Add ",
          h("code", {}, "[[on.schedule]]"),
          " to an agent.toml, with a cron line and a task.",
        );
  return h(
    "div",
    {},
    pageHead("Schedules", "Times are in your own time zone."),
    h("div", { class: "card flush" }, list),
  );
}
