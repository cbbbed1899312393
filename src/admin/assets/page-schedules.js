// Each schedule's last result and next times.

import { fireButton, pauseButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { badge, empty, pageHead, runLink, table, time } from "./widgets.js";

/** @import { Agent, Page, Schedule, Status } from "./types.js" */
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
  { name: "Next", cell: nextTimes },
  { name: "Action", kind: "number bare", cell: ({ id }) => fireButton(id) },
];

/** @param {Schedule} schedule */
function nextTimes({ next, paused }) {
  if (next.length === 0) return "Never";
  const first = paused === null ? time(next[0]) : badge("paused");
  return [first, next.map((at) => h("div", { class: "muted small" }, moment(at)))];
}

/** @param {Agent} agent */
function pauseNotice(agent) {
  const why = h(
    "span",
    { class: "grow" },
    h("strong", {}, `${agent.name} is paused`),
    `, because ${agent.paused}. Its schedules start nothing until it is resumed.`,
  );
  return h("div", { class: "notice warn actions", "data-key": agent.name }, why, pauseButton(agent));
}

/** @type {Page} */
export async function schedulesPage(_route, pendingStatus) {
  /** @type {[{schedules: Schedule[]}, Status]} */
  const [{ schedules }, { agents }] = await Promise.all([get("schedules"), pendingStatus]);
  const pausedAgents = agents.filter(
    ({ name, paused }) => paused !== null && schedules.some(({ id }) => id.startsWith(`${name}/`)),
  );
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
    pausedAgents.map(pauseNotice),
    h("div", { class: "card flush", "data-key": "list" }, list),
  );
}
