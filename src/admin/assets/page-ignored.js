// "Why did nothing happen?": events that arrived and started no run.

import { get } from "./api.js";
import { h } from "./dom.js";
import { NONE, capitalised, number } from "./format.js";
import { href } from "./router.js";
import { card, empty, pageHead, table, time } from "./widgets.js";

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
  /** @type {{events: Ignored[]}} */
  const { events } = await get("ignored");
  const list =
    events.length > 0
      ? table(COLUMNS, events, ({ source, place, agent, reason }) =>
          JSON.stringify([source, place, agent, reason]),
        )
      : empty(
          "question",
          "Nothing was ignored lately",
          "Events that are refused or filtered out are listed here.",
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
      "Recent events that were refused or filtered out. Their text is not kept.",
    ),
    h("div", { class: "card flush" }, list),
    card("If yours is not here", null, advice),
  );
}
