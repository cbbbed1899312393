// Runs that could not finish, and replies that could not be delivered.

import { dropButton, retryButton } from "./actions.js";
import { get } from "./api.js";
import { cardList } from "./card-list.js";
import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { markdown } from "./markdown.js";
import { empty, facts, pageHead, runLink, tag, time } from "./widgets.js";

/** @import { DeadLetter, Page } from "./types.js" */

/** @type {Page} */
export async function deadLettersPage() {
  /** @type {{letters: DeadLetter[]}} */
  const { letters } = await get("dlq");
  const none = empty(
    "check",
    "No dead letters",
    "A run that cannot finish waits here, and so does a reply that cannot be sent.",
  );
  return h(
    "div",
    {},
    pageHead("Dead letters", "A retry resumes a run from its last good step, or sends a reply again."),
    cardList("letters", letters.map(deadLetterCard), "This dead letter has been closed."),
    letters.length === 0 && h("div", { class: "card" }, none),
  );
}

/** @param {DeadLetter} letter */
function deadLetterCard(letter) {
  const isRun = letter.kind === "run";
  const about = h(
    "div",
    { class: "actions" },
    h("h2", {}, letter.agent),
    tag(isRun ? "run did not finish" : "reply not delivered", "bad"),
    runLink(letter.run),
    h("span", { class: "muted" }, time(letter.at)),
  );
  return h(
    "article",
    { class: "card", "data-key": letter.id },
    h("header", {}, about),
    facts([
      ["Cause", h("strong", {}, capitalised(letter.cause))],
      ["Fix", markdown(letter.cure)],
      [isRun ? "Request" : "Reply", markdown(letter.text, "brief")],
    ]),
    h("footer", { class: "actions" }, retryButton(letter), dropButton(letter)),
  );
}
