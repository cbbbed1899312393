// One run: what was asked, what was tried, how it was graded, and where the answer went.

import { cancelButton, rerunButton, retryButton } from "./actions.js";
import { get, pathOf } from "./api.js";
import { errorCurve } from "./charts.js";
import { diffView } from "./diff.js";
import { h } from "./dom.js";
import { capitalised, count, dollars, duration, moment, number, totalTokens, words } from "./format.js";
import { markdown } from "./markdown.js";
import { href } from "./router.js";
import { commandRecord } from "./run-commands.js";
import { gradeList } from "./run-grades.js";
import { decisionsCard, goalCard, planCard, waitingNotice } from "./run-people.js";
import { reportCard } from "./run-report.js";
import { stepTree, activeTime } from "./run-steps.js";
import { badge, card, facts, notice, externalLink, pageHead, prose, tag, time } from "./widgets.js";

/** @import { DeadLetter, Page, RunDetail, Status } from "./types.js" */

/** @type {Page} */
export async function runPage({ id }, pendingStatus) {
  /** @type {[RunDetail, Status]} */
  const [run, status] = await Promise.all([get(pathOf("runs", id)), pendingStatus]);
  const letter = await deadLetterOf(run);
  const grades = gradeList(run);
  const main = [
    card("Request", null, markdown(run.request)),
    goalCard(run),
    run.reply && card("Reply", run.dry_run && "Not published", markdown(run.reply)),
    run.answer_so_far && card("Answer so far", "Not yet checked", markdown(run.answer_so_far)),
    reportCard(run),
    (run.steps.length > 0 || run.stop === null) &&
      card("Steps", null, run.steps.length > 0 && stepTree(run), run.stop === null && progress(run, status)),
    run.diff && card("Diff", "Of the best attempt", diffView(run.diff)),
    run.commands.length > 0 && card("Commands", number(run.commands.length), run.commands.map(commandRecord)),
  ];
  const aside = [
    outcome(run),
    planCard(run),
    decisionsCard(run),
    grades.length > 0 && card("Criteria", null, grades),
    card("Details", null, details(run)),
    run.deliveries.length > 0 && card("Deliveries", null, deliveries(run)),
  ];
  return h(
    "div",
    {},
    pageHead(
      [
        h("span", {}, "Run ", h("span", { class: "mono" }, run.id.slice(0, 8))),
        badge(run.status),
        run.dry_run && tag("dry run"),
      ],
      [
        h("a", { href: href("runs", { agent: run.agent }) }, run.agent),
        " · received ",
        time(run.received_at),
      ],
      letter && retryButton(letter),
      run.stop === null ? cancelButton(run.id) : rerunButton(run.id),
    ),
    waitingNotice(run),
    letter && notice("bad", h("strong", {}, capitalised(letter.cause)), markdown(letter.cure)),
    h("div", { class: "columns", "data-key": "columns" }, h("div", {}, main), h("div", {}, aside)),
  );
}

/** @param {RunDetail} run */
async function deadLetterOf(run) {
  if (![run, ...run.deliveries].some(({ status }) => status === "dead")) return undefined;
  /** @type {{letters: DeadLetter[]}} */
  const { letters } = await get("dlq");
  return letters.find((letter) => letter.run === run.id);
}

/** What a run that has not ended is doing. @param {RunDetail} run @param {Status} status */
function progress(run, { agents, daemons }) {
  const work = daemons.flatMap(({ steps }) => steps).find((step) => step.run === run.id);
  const isPaused = agents.some(({ name, paused }) => name === run.agent && paused !== null);
  const idle = isPaused
    ? `${run.agent} is paused`
    : run.status === "queued"
      ? "Waiting for a worker"
      : capitalised(run.status);
  const now = run.waits_for ? "Waiting for a person" : work ? `Now: ${work.step}` : idle;
  return h("p", { class: "progress" }, now);
}

/** @param {RunDetail} run */
function outcome({ errors, best_index: best, stop, stop_reason: reason }) {
  if (errors.length === 0 && stop === null) return null;
  const why = stop && h("p", { class: "stop" }, tag(words(stop)), " ", capitalised(reason ?? ""));
  return card(
    "Outcome",
    errors.length > 0 && "Error by attempt",
    errors.length > 0 && errorCurve(errors, best),
    why,
  );
}

/** @param {RunDetail} run */
function details(run) {
  const { tokens, pull_request: pull, pushed } = run;
  const code = (/** @type {string | null | undefined} */ text) => text && h("span", { class: "mono" }, text);
  const split = `${number(totalTokens(tokens) - tokens.output)} in, ${number(tokens.output)} out`;
  return facts([
    ["Pull request", pull && [externalLink(pull.url, `#${pull.number}`), " ", badge(pull.state)]],
    ["Pushed", pushed && [code(pushed.commit.slice(0, 12)), " to ", code(pushed.branch)]],
    ["Cost", run.cost_usd !== null && dollars(run.cost_usd)],
    [
      "Tokens",
      [
        split,
        tokens.cached_input > 0 && `, ${number(tokens.cached_input)} cached`,
        tokens.estimated && " (estimated)",
      ],
    ],
    ["Active time", `${duration(activeTime(run.steps))}, ${count(run.attempts.length, "attempt")}`],
    ["Received", moment(run.received_at)],
    ["Thread", h("a", { href: href("runs", { thread: run.thread }) }, run.thread)],
    ["Commit", code(run.commit?.slice(0, 12))],
    ["Harness", code(run.harness)],
    ["ID", code(run.id)],
  ]);
}

/** @param {RunDetail} run */
function deliveries(run) {
  const item = (/** @type {RunDetail["deliveries"][number]} */ { key, status, error }) =>
    h(
      "li",
      {},
      h("div", { class: "grow" }, h("span", { class: "mono" }, key), error && prose(error)),
      badge(status),
    );
  return h("ul", { class: "rows" }, run.deliveries.map(item));
}
