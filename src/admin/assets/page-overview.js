// Health, the queue, and each agent's record over time.

import { pauseButton } from "./actions.js";
import { get } from "./api.js";
import { dailyChart } from "./charts.js";
import { h } from "./dom.js";
import { compact, count, day, dollars, number, percent } from "./format.js";
import { healthBanner } from "./health.js";
import { newRunButton } from "./new-run.js";
import { href } from "./router.js";
import { tally, tallyByDay } from "./tally.js";
import { badge, empty, notice, pageHead, table, tag } from "./widgets.js";

/** @import { Agent, Day, Page, Status } from "./types.js" */
/** @typedef {ReturnType<typeof tallyByDay>} Daily */

const PERIODS = [7, 14, 30];
const DEFAULT_PERIOD = 14;

/** @type {Page} */
export async function overviewPage({ query }, pendingStatus) {
  const length = PERIODS.find((days) => String(days) === query.get("days")) ?? DEFAULT_PERIOD;
  /** @type {[Status, {since: string, days: Day[]}]} */
  const [status, { since, days }] = await Promise.all([
    pendingStatus,
    get("overview", { days: String(length) }),
  ]);
  const period = (/** @type {number} */ n) =>
    h("a", { href: href("", { days: String(n) }), "aria-current": n === length && "true" }, `${n} days`);
  const periods = h("nav", { class: "segments", "aria-label": "Period" }, PERIODS.map(period));
  return h(
    "div",
    {},
    pageHead(
      "Overview",
      `Runs that ended since ${day(since)}, by UTC day.`,
      periods,
      newRunButton(status.agents),
    ),
    healthBanner(status),
    totals(status, days),
    status.agents.map((agent) =>
      agentCard(
        agent,
        days.filter((row) => row.agent === agent.name),
        since,
        length,
      ),
    ),
    status.agents.length === 0 &&
      empty("workers", "No agents yet", "Each is a folder under agents/, beside ratchetd.toml."),
  );
}

/** @param {Status} status @param {Day[]} days */
function totals({ agents, outbox }, days) {
  const all = tally(days);
  const queue = (/** @type {"waiting" | "in_hand"} */ part) =>
    agents.reduce((sum, agent) => sum + agent[part], 0);
  const replies = outbox.waiting + outbox.in_hand;
  const tiles = [
    ["Queue", number(queue("waiting")), `${number(queue("in_hand"))} in progress, ${number(replies)} to deliver`],
    [
      "Runs",
      number(all.runs),
      all.attemptsPerRun === null ? "None yet" : `${count(all.attemptsPerRun, "attempt")} a run`,
    ],
    [
      "Pass rate",
      percent(all.passRate),
      all.judged > 0 ? `${number(all.passed)} of ${number(all.judged)}` : "Nothing graded",
    ],
    ["Spend", dollars(all.cost), `${compact(all.tokens)} tokens`],
  ];
  const tile = (/** @type {string[]} */ [name, value, note]) =>
    h(
      "div",
      { class: "card" },
      h("dt", {}, name),
      h("dd", { class: "figure" }, value),
      h("dd", { class: "muted" }, note),
    );
  return h("dl", { class: "tiles" }, tiles.map(tile));
}

/** @param {Agent} agent @param {Day[]} rows @param {string} since @param {number} length */
function agentCard(agent, rows, since, length) {
  const { name, paused, shadow, waiting, in_hand: inProgress } = agent;
  const [all, daily] = [tally(rows), tallyByDay(rows, since, length)];
  const head = h(
    "header",
    {},
    h(
      "div",
      { class: "actions" },
      h("h2", {}, name),
      paused !== null && badge("paused"),
      shadow && tag("shadow"),
    ),
    h(
      "div",
      { class: "actions muted" },
      h("span", {}, `${number(waiting)} waiting · ${number(inProgress)} in progress`),
      h("a", { href: href("runs", { agent: name }) }, count(all.runs, "run")),
      pauseButton(agent),
    ),
  );
  return h(
    "section",
    { class: "card", "data-key": name, "aria-label": name },
    head,
    paused !== null && notice("warn", `Its requests wait, because ${paused}.`),
    all.runs > 0
      ? [charts(all, daily), numbers(daily)]
      : h("p", { class: "muted" }, `No run ended in these ${length} days.`),
  );
}

/** @param {ReturnType<typeof tally>} all @param {Daily} daily */
function charts(all, daily) {
  const points = (/** @type {"passRate" | "cost" | "tokens" | "attemptsPerRun"} */ part) =>
    daily.map((each) => ({ day: each.day, value: each.runs > 0 ? each[part] : null }));
  const spend =
    all.cost === null && all.tokens > 0
      ? {
          name: "Tokens (no price is set)",
          headline: compact(all.tokens),
          points: points("tokens"),
          format: compact,
        }
      : { name: "Spend", headline: dollars(all.cost), points: points("cost"), format: dollars };
  const passRate = {
    name: "Pass rate",
    headline: percent(all.passRate),
    points: points("passRate"),
    format: percent,
  };
  const attempts = {
    name: "Attempts a run",
    headline: number(all.attemptsPerRun),
    points: points("attemptsPerRun"),
  };
  return h(
    "div",
    { class: "charts" },
    dailyChart({ ...passRate, shape: "line", tone: "good", max: 1 }),
    dailyChart({ ...spend, shape: "bars", tone: "busy" }),
    dailyChart({ ...attempts, format: number, shape: "bars", tone: "cool" }),
  );
}

/** The charts' figures, for the keyboard and for screen readers. @param {Daily} daily */
function numbers(daily) {
  const rows = table(
    [
      { name: "Day", cell: (each) => day(each.day), kind: "lead" },
      { name: "Runs", cell: (each) => number(each.runs), kind: "number" },
      { name: "Pass rate", cell: (each) => percent(each.passRate), kind: "number" },
      { name: "Attempts a run", cell: (each) => number(each.attemptsPerRun), kind: "number" },
      { name: "Tokens", cell: (each) => compact(each.tokens), kind: "number" },
      { name: "Spend", cell: (each) => dollars(each.cost), kind: "number" },
    ],
    daily.filter(({ runs }) => runs > 0).reverse(),
    (each) => each.day,
  );
  return h("details", { class: "numbers" }, h("summary", {}, "Day by day"), rows);
}
