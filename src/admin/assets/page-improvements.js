// Changes that won a trial and wait for a person, how each version did on live work, and what was decided.

import { ApiError, get } from "./api.js";
import { cardList } from "./card-list.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { isUndecided, proposalCard } from "./proposal.js";
import { href } from "./router.js";
import { versionsCard } from "./versions.js";
import { empty, pageHead } from "./widgets.js";

/** @import { AgentLog, Page, Proposal } from "./types.js" */

const PAGE_SIZE = 10;

/** @type {Page} */
export async function improvementsPage({ query }) {
  const only = query.get("proposal");
  if (only) return oneProposal(only);
  /** @type {[{proposals: Proposal[]}, {agents: AgentLog[]}]} */
  const [{ proposals }, { agents }] = await Promise.all([get("proposals"), get("versions")]);
  const undecided = ["open", "stale"].flatMap((state) => proposals.filter((each) => each.state === state));
  const decided = proposals.filter((proposal) => !isUndecided(proposal)).reverse();
  const shown = Math.max(Number(query.get("shown")) || 0, PAGE_SIZE);
  const none = empty(
    "trend",
    proposals.length > 0 ? "Nothing to review" : "No proposals yet",
    h("code", {}, "ratchetd improve <agent>"),
    " looks for a fault that several runs share. A change that does better on unseen cases waits here.",
  );
  const more = h(
    "p",
    { class: "actions muted" },
    h("a", { class: "button", href: href("improvements", { shown: String(shown + PAGE_SIZE) }) }, "Show more"),
    `These are the newest ${number(shown)} of ${number(decided.length)}.`,
  );
  const part = (/** @type {string} */ title) => h("h2", { class: "page-part", "data-key": title }, title);
  return h(
    "div",
    {},
    pageHead("Improvements", "Each proposal has won a trial. None goes live without a person."),
    cardList("undecided", undecided.map(proposalCard), "This proposal is now listed under Decided."),
    undecided.length === 0 && h("div", { class: "card" }, none),
    agents.length > 0 && part("Live results by version"),
    agents.map((agent) => versionsCard(agent, proposals)),
    decided.length > 0 && part("Decided"),
    decided.slice(0, shown).map(proposalCard),
    decided.length > shown && more,
  );
}

/** The page that a link to a proposal opens. @param {string} id */
async function oneProposal(id) {
  /** @type {{proposals: Proposal[]}} */
  const { proposals } = await get("proposals");
  const proposal = proposals.find((each) => each.id === id);
  if (!proposal) throw new ApiError(`There is no proposal ${id}.`, 404);
  const all = h("a", { class: "button", href: href("improvements") }, "Show all");
  return h("div", { "data-key": id }, pageHead("Improvements", "One proposal.", all), proposalCard(proposal));
}
