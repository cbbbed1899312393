// What became of a question that closed while the reader had a note for it.

import { ApiError, get } from "./api.js";
import { h } from "./dom.js";
import { discardDraft, draftOf } from "./notes.js";
import { refresh } from "./router.js";
import { notice, runLink } from "./widgets.js";

/** @import { Answer } from "./types.js" */
/** @typedef {{text: string, answer?: Answer}} Outcome */

/** An outcome never changes, so it is fetched once. @type {Map<string, Outcome>} */
const known = new Map();

/** @param {string} id A question's ID, which reads `<run>-q1`. */
export const runOfQuestion = (id) => /^([0-9a-f]+)-q\d+$/.exec(id)?.[1];

/** @param {Answer} answer */
function describe({ verdict, by, note }) {
  if (verdict === "expired") return "Nobody answered in time.";
  return `It was ${verdict === "said" ? "answered" : verdict} by ${by}${note ? `: ${note}` : "."}`;
}

/** @param {string} id @returns {Promise<Outcome | undefined>} Nothing until a worker has recorded it. */
async function fetchOutcome(id) {
  try {
    /** @type {{answers: Answer[], status: string, stop: string | null}} */
    const { answers, status, stop } = await get(`runs/${runOfQuestion(id)}`);
    const answer = answers.find(({ question }) => question === id);
    if (answer) return { text: describe(answer), answer };
    return stop ? { text: `Its run has ended, as ${status}.` } : undefined;
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return { text: "Its run has been removed." };
    throw error;
  }
}

/**
 * Returns what stands in the card in place of its buttons, or nothing if the note that won is the reader's own.
 * @param {string} id
 */
export async function outcomeParts(id) {
  const outcome = known.get(id) ?? (await fetchOutcome(id));
  if (outcome) known.set(id, outcome);
  if (outcome?.answer?.note === draftOf(id).trim()) discardDraft(id);
  if (!draftOf(id)) return undefined;
  const dismiss = () => {
    discardDraft(id);
    refresh();
  };
  return [
    notice(
      "warn",
      h("strong", {}, "This no longer waits for a decision. "),
      h("span", { class: "prose" }, outcome?.text),
    ),
    h(
      "footer",
      { class: "actions muted", "data-key": "closed" },
      h("span", {}, "Your note was not sent to run ", runLink(runOfQuestion(id) ?? ""), "."),
      h("button", { type: "button", onclick: dismiss }, "Discard my note"),
    ),
  ];
}
