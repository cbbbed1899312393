// Health, the queue, and each agent's record over time. The server computes every figure.

import { pauseButton } from "./actions.js";
import { get } from "./api.js";
import { dailyChart } from "./charts.js";
import { h } from "./dom.js";
import { compact, count, day, dollars, number, percent } from "./format.js";
import { healthBanner } from "./health.js";
import { newRunButton } from "./new-run.js";
import { href } from "./router.js";
import { badge, empty, notice, pageHead, table, tag } from "./widgets.js";
import { ZONE } from "./zone.js";

/** @import { Child } from "./dom.js" */
/** @import { Agent, Day, Figures, Overview, Page, Status } from "./types.js" */

const PERIODS = [7, 14, 30];
const DEFAULT_PERIOD = 14;
const DAY_MS = 86_400_000;

/** @type {Page} */
export async function overviewPage({ query }, pendingStatus) {
  const length = PERIODS.find((days) => String(days) === query.get("days")) ?? DEFAULT_PERIOD;
  /** @type {[Status, Overview]} */
  const [status, overview] = await Promise.all([
    pendingStatus,
    get("overview", { days: String(length), zone: ZONE }),
  ]);
  const period = (/** @type {number} */ n) =>
    h("a", { href: href("", { days: String(n) }), "aria-current": n === length && "true" }, `${n} days`);
  const periods = h("nav", { class: "segments", "aria-label": "Period" }, PERIODS.map(period));
  // The runs of an agent that has been removed are in the totals, so it keeps its card.
  const names = new Set([...status.agents.map(({ name }) => name), ...Object.keys(overview.agents)]);
  const agentNamed = (/** @type {string} */ name) => status.agents.find((agent) => agent.name === name);
  return h(
    "div",
    {},
    pageHead(
      "Overview",
      `Runs received since ${day(overview.since)}, by day in ${overview.zone}.`,
      periods,
      newRunButton(status.agents),
    ),
    healthBanner(status),
    totals(status, overview),
    [...names].map((name) => agentCard(name, agentNamed(name), overview, length)),
    names.size === 0 && empty("workers", "No agents yet", "Each is a folder under agents/, beside ratchetd.toml."),
  );
}

/** A link to the runs behind a figure. @param {string} text @param {Record<string, string>} filters */
const runsLink = (text, filters) => h("a", { href: href("runs", filters) }, text);

/** @param {Status} status @param {Overview} overview */
function totals({ queue, outbox }, { total, since }) {
  const replies = outbox.waiting + outbox.in_hand;
  const perRun = total.attempts_per_run;
  /** @type {Child[][]} */
  const tiles = [
    ["Queue", number(queue.waiting), `${number(queue.in_hand)} in progress, ${number(replies)} to deliver`],
    [
      "Runs",
      runsLink(number(total.received), { since }),
      perRun === null ? "No attempt yet" : `${count(perRun, "attempt")} a run`,
    ],
    [
      "Pass rate",
      percent(total.pass_rate),
      total.graded > 0 ? `${number(total.passed)} of ${number(total.graded)} graded` : "Nothing graded",
    ],
    ["Spend", dollars(total.cost_usd), `${compact(total.tokens)} tokens`],
  ];
  const tile = (/** @type {Child[]} */ [name, value, note]) =>
    h(
      "div",
      { class: "card" },
      h("dt", {}, name),
      h("dd", { class: "figure" }, value),
      h("dd", { class: "muted" }, note),
    );
  return h("dl", { class: "tiles" }, tiles.map(tile));
}

/** @param {string} name @param {Agent | undefined} agent @param {Overview} overview @param {number} length */
function agentCard(name, agent, { agents, days, since }, length) {
  const figures = Object.hasOwn(agents, name) ? agents[name] : undefined;
  const daily = days.filter((row) => row.agent === name);
  const filters = { agent: name, since };
  const paused = agent?.paused ?? null;
  const head = h(
    "header",
    {},
    h(
      "div",
      { class: "actions" },
      h("h2", {}, name),
      paused !== null && badge("paused"),
      agent?.shadow && tag("shadow"),
      !agent && tag("removed"),
    ),
    h(
      "div",
      { class: "actions muted" },
      agent && h("span", {}, `${number(agent.waiting)} waiting · ${number(agent.in_hand)} in progress`),
      runsLink(count(figures?.received ?? 0, "run"), filters),
      agent && pauseButton(agent),
    ),
  );
  return h(
    "section",
    { class: "card", "data-key": name, "aria-label": name },
    head,
    paused !== null && notice("warn", `Its requests wait, because ${paused}.`),
    figures && figures.runs > 0
      ? [endings(figures, filters), charts(figures, daily, since, length), numbers(daily)]
      : h("p", { class: "muted" }, figures ? "None of its runs has ended." : `No run in these ${length} days.`),
  );
}

/** How the runs ended. With those that have not, they add up. @param {Figures} figures @param {Record<string, string>} filters */
function endings({ received, runs, statuses }, filters) {
  const links = Object.entries(statuses).map(([status, times]) =>
    runsLink(`${number(times)} ${status}`, { ...filters, status }),
  );
  const unended = received > runs && h("span", { class: "muted" }, `${number(received - runs)} not ended`);
  return h("p", { class: "actions endings" }, links, unended);
}

/** @param {Figures} all @param {Day[]} daily @param {string} since @param {number} length */
function charts(all, daily, since, length) {
  const points = (/** @type {"pass_rate" | "cost_usd" | "tokens" | "attempts_per_run"} */ part) =>
    Array.from({ length }, (_, index) => {
      const date = new Date(Date.parse(since) + index * DAY_MS).toISOString().slice(0, 10);
      return { day: date, value: daily.find((row) => row.day === date)?.[part] ?? null };
    });
  const spend =
    all.cost_usd === null && all.tokens > 0
      ? {
          name: "Tokens (no price is set)",
          headline: compact(all.tokens),
          points: points("tokens"),
          format: compact,
        }
      : { name: "Spend", headline: dollars(all.cost_usd), points: points("cost_usd"), format: dollars };
  const passRate = {
    name: "Pass rate",
    headline: percent(all.pass_rate),
    points: points("pass_rate"),
    format: percent,
  };
  const attempts = {
    name: "Attempts a run",
    headline: number(all.attempts_per_run),
    points: points("attempts_per_run"),
  };
  return h(
    "div",
    { class: "charts" },
    all.graded > 0 && dailyChart({ ...passRate, shape: "line", tone: "good", max: 1 }),
    dailyChart({ ...spend, shape: "bars", tone: "busy" }),
    dailyChart({ ...attempts, format: number, shape: "bars", tone: "cool" }),
  );
}

/** The charts' figures, for the keyboard and for screen readers. @param {Day[]} daily */
function numbers(daily) {
  const runsOf = (/** @type {Day} */ row) =>
    runsLink(number(row.received), { agent: row.agent, since: row.day, until: row.day });
  const rows = table(
    [
      { name: "Day", cell: (row) => day(row.day), kind: "lead" },
      { name: "Runs", cell: runsOf, kind: "number" },
      { name: "Pass rate", cell: (row) => percent(row.pass_rate), kind: "number" },
      { name: "Attempts a run", cell: (row) => number(row.attempts_per_run), kind: "number" },
      { name: "Tokens", cell: (row) => compact(row.tokens), kind: "number" },
      { name: "Spend", cell: (row) => dollars(row.cost_usd), kind: "number" },
    ],
    [...daily].reverse(),
    (row) => row.day,
  );
  return h("details", { class: "numbers" }, h("summary", {}, "Day by day"), rows);
}
