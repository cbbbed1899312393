// Runs that wait for a person: all that is being decided, and the buttons that decide it.

import { decisionButton } from "./actions.js";
import { get } from "./api.js";
import { cardList } from "./card-list.js";
import { fullDiff } from "./diff.js";
import { h } from "./dom.js";
import { inline } from "./emphasis.js";
import { number } from "./format.js";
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
  goal: {
    title: "goal",
    field: "Your answer (your own list, or what to change)",
    actions: ["approve", "answer", "reject"],
  },
};

/** @type {Page} */
export async function approvalsPage({ query }) {
  const [run, shown] = [query.get("run"), Math.max(Number(query.get("shown")) || 0, PAGE_SIZE)];
  /** @type {{approvals: Approval[]}} */
  const { approvals: all } = await get("approvals");
  const approvals = all.filter((approval) => !run || approval.run === run);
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
    cardList(`approvals ${run}`, approvals.slice(0, shown).map(approvalCard), "This no longer waits for a decision."),
    approvals.length === 0 && h("div", { class: "card" }, none),
    approvals.length > shown && more,
  );
}

/** @param {Approval} approval */
function approvalCard({ id, run, agent, kind, text, requester, approvers, asked_at, expires_at }) {
  const { title, field = NOTE, actions = ["approve", "reject"] } = KINDS[kind] ?? { title: kind };
  const about = h(
    "div",
    { class: "actions" },
    h("h2", {}, agent),
    tag(title, "warn"),
    runLink(run),
    h("span", { class: "muted" }, time(asked_at)),
  );
  return h(
    "article",
    { class: "card approval", "data-key": id },
    h("header", {}, about),
    h("div", { class: "matter" }, questionBody(text)),
    facts([
      ["Requester", requester],
      ["Deciders", [...approvers, "any operator"].join(", ")],
      ["Expires", time(expires_at)],
    ]),
    h("label", {}, field, h("textarea", { rows: 2 })),
    h(
      "footer",
      { class: "actions" },
      actions.map((action, index) => decisionButton(id, action, index === 0)),
    ),
  );
}

/** Nothing is cut or folded away, since a decision covers all of it. @param {string} text */
function questionBody(text) {
  const words = (/** @type {string} */ part) =>
    part.trim() && h("div", { class: "prose" }, inline(part.trim()));
  const parts = [];
  let from = 0;
  for (const { 0: whole, 2: language, 3: body, index } of text.matchAll(FENCED)) {
    parts.push(words(text.slice(from, index)), language === "diff" ? fullDiff(body) : output(body));
    from = index + whole.length;
  }
  return [...parts, words(text.slice(from))];
}
