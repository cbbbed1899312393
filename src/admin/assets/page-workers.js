// Open alerts, each daemon and what it is doing, and the agents' queues.

import { pauseButton } from "./actions.js";
import { h } from "./dom.js";
import { NONE, capitalised, duration, number } from "./format.js";
import { faults } from "./health.js";
import { badge, card, facts, notice, pageHead, runLink, table, tag, time } from "./widgets.js";

/** @import { Agent, Daemon, Page, Status } from "./types.js" */
/** @import { Column } from "./widgets.js" */

/** @type {Record<string, string>} */
const ROLES = { all: "Intake and worker", intake: "Intake only", worker: "Worker only" };

/** @type {Column<Agent>[]} */
const AGENT_COLUMNS = [
  {
    name: "Agent",
    kind: "lead",
    cell: ({ name, paused }) => [
      h("strong", {}, name),
      paused && h("div", { class: "muted" }, capitalised(paused)),
    ],
  },
  {
    name: "State",
    kind: "bare",
    cell: ({ paused, shadow }) => [badge(paused === null ? "active" : "paused"), shadow && tag("shadow")],
  },
  { name: "Waiting", kind: "number", cell: ({ waiting }) => number(waiting) },
  { name: "In progress", kind: "number", cell: (agent) => number(agent.in_hand) },
  { name: "Harness", kind: "mono roomy", cell: ({ harness }) => harness ?? NONE },
  { name: "Action", kind: "number bare", cell: pauseButton },
];

/** @type {Page} */
export async function workersPage(_route, pendingStatus) {
  const status = await pendingStatus;
  const { daemons, agents, outbox, telemetry } = status;
  const system = facts([
    ["Store", `nats-server ${status.nats_version}`],
    ["Replies", `${number(outbox.waiting)} waiting, ${number(outbox.in_hand)} in progress`],
    ["Telemetry", telemetry.length > 0 ? telemetry.map((line) => h("div", {}, line)) : "None is configured."],
  ]);
  return h(
    "div",
    {},
    pageHead("Workers and alerts", "Every daemon that answered just now."),
    card("Alerts", null, alerts(status)),
    daemons.map(daemonCard),
    card(
      "Agents",
      null,
      table(AGENT_COLUMNS, agents, ({ name }) => name),
    ),
    card("System", null, system),
  );
}

/** @param {Status} status */
function alerts(status) {
  const texts = faults(status);
  if (texts.length === 0) return h("p", { class: "muted" }, "No alert is open.");
  return texts.map((text) => {
    const incident = status.incidents.find((each) => each.text === text);
    const about =
      incident && h("p", {}, h("span", { class: "mono" }, incident.key), " · opened ", time(incident.since));
    return notice("bad", h("strong", {}, capitalised(text)), about);
  });
}

/** @param {Daemon} daemon */
function daemonCard({ id, version, pid, listen, role, agents, problems, warnings, steps }) {
  const work = steps.map(({ run, step, since }) =>
    h(
      "div",
      { "data-key": run },
      runLink(run),
      ` ${step}, for ${duration(Math.max(0, Date.now() - Date.parse(since)))}`,
    ),
  );
  return card(
    `Daemon ${id}`,
    badge(problems.length > 0 ? "not_ready" : "ready"),
    problems.map((problem) => notice("bad", capitalised(problem))),
    Object.values(warnings).map((warning) => notice("warn", capitalised(warning))),
    facts([
      ["Role", ROLES[role] ?? role],
      ["Process", `${pid}, version ${version}`],
      ["Listens on", listen],
      ["Agents", agents.join(", ")],
      ["Working on", work.length > 0 ? work : "Nothing"],
    ]),
  );
}
