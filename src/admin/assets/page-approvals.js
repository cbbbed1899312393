// Runs that wait for a person: all that is being decided, and the buttons that decide it.

import { decisionButton } from "./actions.js";
import { get } from "./api.js";
import { outcomeParts, runOfQuestion } from "./approval-outcome.js";
import { cardList } from "./card-list.js";
import { fullDiff } from "./diff.js";
import { h } from "./dom.js";
import { moment, number } from "./format.js";
import { markdown } from "./markdown.js";
import { draftIds, lengthWarning, noteField } from "./notes.js";
import { href } from "./router.js";
import { empty, facts, output, pageHead, runLink, tag, time } from "./widgets.js";

/** @import { Approval, Page } from "./types.js" */

const PAGE_SIZE = 20;
/** A fence is longer than any run of backticks inside it. Only "\n" ends a line, unlike with the m flag. */
const FENCED = /(?<![^\n])(`{3,})(\w*)\n((?:[^]*?\n)??)\1(?![^\n])/g;

const NOTE = "Note (a rejection's goes back to the agent)";
/** @type {Record<string, {title: string, field?: string, actions?: ("approve" | "answer" | "reject")[]}>} */
const KINDS = {
  tool: { title: "tool call" },
  criterion: { title: "criterion to grade" },
  review: { title: "pass to review" },
  split: { title: "judges disagree" },
  publish: { title: "publishing" },
  question: { title: "question", field: "Your answer", actions: ["answer", "reject"] },
  repository: { title: "which repository", field: "Your answer", actions: ["answer", "reject"] },
  goal: {
    title: "goal",
    field: "Your answer (your own list, or what to change)",
    actions: ["approve", "answer", "reject"],
  },
};

/** @type {Record<Approval["rejection_ends_run"], string | false>} */
const REJECTION_WARNINGS = {
  always: "Rejecting ends the run, with or without a note.",
  without_note: "Rejecting without a note ends the run. With a note, the agent goes on.",
  no: false,
};

/** The questions that are on screen, so that one which closes under a note can keep its card. */
let onScreen = /** @type {Approval[]} */ ([]);

/** @type {Page} */
export async function approvalsPage({ query }) {
  const [run, shown] = [query.get("run"), Math.max(Number(query.get("shown")) || 0, PAGE_SIZE)];
  /** @type {{approvals: Approval[]}} */
  const { approvals: all } = await get("approvals");
  const approvals = all.filter((approval) => !run || approval.run === run);
  const isClosedHere = (/** @type {string} */ id) =>
    runOfQuestion(id) && (!run || runOfQuestion(id) === run) && !all.some((open) => open.id === id);
  const closedIds = draftIds().filter(isClosedHere);
  const closed = (await Promise.all(closedIds.map(closedCard))).filter((card) => card !== undefined);
  onScreen = [...approvals.slice(0, shown), ...onScreen.filter(({ id }) => closedIds.includes(id))];
  const cards = [...closed, ...approvals.slice(0, shown).map(openCard)];
  const none = run
    ? empty("check", "This run waits for nobody", "See how ", runLink(run), " is doing.")
    : empty("check", "Nothing to decide", "A run that needs an approval, a grade or an answer waits here.");
  const more = h(
    "p",
    { class: "actions muted" },
    h("a", { class: "button", href: href("approvals", { shown: String(shown + PAGE_SIZE) }) }, "Show more"),
    `These are the oldest ${number(shown)} of ${number(approvals.length)}.`,
  );
  return h(
    "div",
    {},
    pageHead(
      "Approvals",
      "The first decision counts, wherever it is made.",
      run && h("a", { class: "button", href: href("approvals") }, "Show all"),
    ),
    cardList(`approvals ${run}`, cards, "This no longer waits for a decision."),
    approvals.length === 0 && h("div", { class: "card" }, none),
    approvals.length > shown && more,
  );
}

/** @param {Approval} approval */
function openCard(approval) {
  const { id, kind, expires_at, approves_on_timeout, rejection_ends_run } = approval;
  const { field = NOTE, actions = ["approve", "reject"] } = KINDS[kind] ?? {};
  const timeout = [
    h("strong", {}, "If nobody decides, this is approved "),
    h("strong", {}, time(expires_at)),
    ` (${moment(expires_at)}).`,
  ];
  const rejection = REJECTION_WARNINGS[rejection_ends_run];
  return h(
    "article",
    { class: "card approval", "data-key": id },
    cardTop(approval),
    // Without its key, a redraw would reuse this for a notice below the note, and so move the note and its cursor.
    approves_on_timeout && h("div", { class: "notice warn", "data-key": "timeout" }, timeout),
    noteField(id, field),
    lengthWarning(id),
    h(
      "footer",
      { class: "actions" },
      actions.map((action, index) => decisionButton(id, action, index === 0)),
      rejection && h("span", { class: "muted" }, rejection),
    ),
  );
}

/** A question that has closed, for as long as the reader keeps the note that they wrote for it. @param {string} id */
async function closedCard(id) {
  const approval = onScreen.find((shown) => shown.id === id);
  const outcome = await outcomeParts(id);
  if (!outcome) return undefined;
  const top = approval && cardTop(approval);
  return h("article", { class: "card approval", "data-key": id }, top, noteField(id, "Your note"), outcome);
}

/** @param {Approval} approval */
function cardTop({ run, agent, kind, text, request, requester, approvers, asked_at, expires_at }) {
  const about = h(
    "div",
    { class: "actions" },
    h("h2", {}, agent),
    tag(KINDS[kind]?.title ?? kind, "warn"),
    runLink(run),
    h("span", { class: "muted" }, time(asked_at)),
  );
  return [
    h("header", {}, about),
    h("div", { class: "matter" }, questionBody(text)),
    facts([
      ["Request", request.trim() && markdown(request.trim(), "brief")],
      ["Requester", requester],
      ["Deciders", [...approvers, "any operator"].join(", ")],
      ["Expires", time(expires_at)],
    ]),
  ];
}

/** Nothing is cut or folded away, since a decision covers all of it. @param {string} text */
function questionBody(text) {
  const words = (/** @type {string} */ part) => part.trim() && markdown(part.trim());
  const parts = [];
  let from = 0;
  for (const { 0: whole, 2: language, 3: body, index } of text.matchAll(FENCED)) {
    parts.push(words(text.slice(from, index)), language === "diff" ? fullDiff(body) : output(body));
    from = index + whole.length;
  }
  return [...parts, words(text.slice(from))];
}
