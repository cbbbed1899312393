// "Why did nothing happen?": events that arrived and started no run.

import { get } from "./api.js";
import { h } from "./dom.js";
import { NONE, capitalised, count, moment, number } from "./format.js";
import { href } from "./router.js";
import { card, empty, notice, pageHead, table, time } from "./widgets.js";

/** @import { Ignored, Page } from "./types.js" */
/** @import { Column } from "./widgets.js" */

/** @type {Column<Ignored>[]} */
const COLUMNS = [
  { name: "Reason", kind: "lead", cell: ({ reason }) => capitalised(reason) },
  { name: "Source", kind: "bare", cell: ({ source }) => source },
  { name: "Place", kind: "bare mono long", cell: ({ place }) => place || NONE },
  { name: "Agent", cell: ({ agent }) => agent ?? NONE },
  { name: "Times", kind: "number", cell: ({ count }) => number(count) },
  { name: "Last seen", kind: "number bare muted", cell: ({ at }) => time(at) },
];

/** @type {Page} */
export async function ignoredPage() {
  /** @type {{events: Ignored[], since: string | null, unanswered: number}} */
  const { events, since, unanswered } = await get("ignored");
  const list =
    events.length > 0
      ? table(COLUMNS, events, ({ source, place, agent, reason }) =>
          JSON.stringify([source, place, agent, reason]),
        )
      : empty(
          "question",
          "Nothing is listed",
          "Events that are refused, repeated or filtered out appear here.",
        );
  const runs = (/** @type {string} */ status) => h("a", { href: href("runs", { status }) }, `${status} runs`);
  const advice = h(
    "ul",
    { class: "advice" },
    h(
      "li",
      {},
      "It may have become a run that ended in silence. Each of the ",
      runs("ignored"),
      " has its reason.",
    ),
    h("li", {}, "It may be among the ", runs("queued"), ", if its agent is paused or busy."),
    h("li", {}, "An agent in shadow does the work and publishes nothing."),
    h(
      "li",
      {},
      "It may never have arrived. ",
      h("code", {}, "ratchetd doctor"),
      " tries Slack and each forge for real.",
    ),
  );
  return h(
    "div",
    {},
    pageHead(
      "Why did nothing happen?",
      "Recent events that were refused, repeated or filtered out. Their text is not kept.",
    ),
    coverage(since, unanswered),
    h("div", { class: "card flush" }, list),
    card("If yours is not here", null, advice),
  );
}

/** Says what the list cannot know. @param {string | null} since @param {number} unanswered */
function coverage(since, unanswered) {
  const silent = unanswered > 0 && `${count(unanswered, "daemon")} did not answer, so events may be missing. `;
  if (since === null) return notice("warn", silent || "No running daemon takes events.");
  return notice(
    silent ? "warn" : "quiet",
    silent,
    h("strong", {}, "This list goes back to ", h("time", { datetime: since }, moment(since)), ". "),
    "A daemon forgets it when it restarts, and keeps only the latest 200 kinds of event and 20 unknown hooks.",
  );
}
