// Who asked for what, and what came of it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { capitalised, moment, words } from "./format.js";
import { runHref } from "./router.js";
import { badge, empty, pageHead, table } from "./widgets.js";

/** @import { AuditEntry, Page } from "./types.js" */
/** @import { Column } from "./widgets.js" */

const RUN_ID = /^[0-9a-f]{20}$/;

/** @type {Column<AuditEntry>[]} */
const COLUMNS = [
  { name: "Action", kind: "bare", cell: ({ action }) => h("strong", {}, capitalised(words(action))) },
  {
    name: "Target",
    kind: "bare mono long",
    cell: ({ target }) => (RUN_ID.test(target) ? h("a", { href: runHref(target) }, target) : target),
  },
  {
    name: "Outcome",
    kind: "bare long",
    cell: ({ outcome, reason }) => [badge(outcome), reason && h("div", { class: "muted small" }, reason)],
  },
  { name: "By", kind: "long", cell: ({ by }) => by },
  {
    name: "When",
    kind: "number bare muted",
    cell: ({ at }) => h("time", { datetime: at, title: at }, moment(at)),
  },
];

/** @type {Page} */
export async function auditPage() {
  /** @type {{entries: AuditEntry[]}} */
  const { entries } = await get("audit");
  const list =
    entries.length > 0
      ? table(COLUMNS, entries, ({ at, action, target }) => `${at} ${action} ${target}`)
      : empty("audit", "No actions yet", "Each decision, cancel, retry, drop, pause and fire is recorded here.");
  return h(
    "div",
    {},
    pageHead("Audit log", "Who asked for what, and what came of it."),
    h("div", { class: "card flush" }, list),
  );
}
