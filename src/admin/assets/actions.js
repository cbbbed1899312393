// The buttons that change something.

import { messageOf, pathOf, post } from "./api.js";
import { confirmed } from "./dialog.js";
import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { refresh, runHref } from "./router.js";
import { toast } from "./toast.js";

/** @import { Question } from "./dialog.js" */
/** @import { Agent, Letter } from "./types.js" */

/** Paths with a request under way, so that a double click acts once. @type {Set<string>} */
const pending = new Set();

/**
 * @param {string} label @param {string[]} segments
 * @param {object} [options]
 * @param {string} [options.style] @param {Question} [options.question] @param {boolean} [options.opensRun]
 * @param {string} [options.key] A button takes over the focus only from one with the same key.
 * @param {(pressed: Element) => object} [options.body] What to send.
 */
function actionButton(label, segments, { style, question, opensRun, key = label, body } = {}) {
  const path = pathOf(...segments);
  const onclick = async (/** @type {MouseEvent} */ event) => {
    if (event.detail > 1 || pending.has(path) || (question && !(await confirmed(question)))) return;
    pending.add(path);
    try {
      /** @type {{message: string, run: string | null}} */
      const { message, run } = await post(path, body?.(/** @type {Element} */ (event.target)));
      if (run && opensRun) location.hash = runHref(run);
      const isElsewhere = run && location.hash !== runHref(run);
      toast("good", message, isElsewhere ? h("a", { href: runHref(run) }, "Open the run") : null);
    } catch (error) {
      toast("bad", capitalised(messageOf(error)));
    } finally {
      pending.delete(path);
      refresh();
    }
  };
  return h("button", { type: "button", class: style, "data-key": key, onclick }, label);
}

/** @param {Agent} agent */
export function pauseButton({ name, paused }) {
  return paused === null
    ? actionButton("Pause", ["agents", name, "pause"], { key: "pause" })
    : actionButton("Resume", ["agents", name, "resume"], { key: "pause", style: "primary" });
}

/** @param {string} id */
export function cancelButton(id) {
  const text = "It ends at once, even in the middle of a model call, and cannot be resumed.";
  const question = { title: "Cancel this run?", text, yes: "Cancel the run", no: "Let it run" };
  return actionButton("Cancel", ["runs", id, "cancel"], { style: "danger", question });
}

/** @param {string} id */
export const rerunButton = (id) => actionButton("Run again", ["runs", id, "rerun"], { opensRun: true });

/** @param {Letter} letter */
export const retryButton = ({ id }) => actionButton("Retry", ["dlq", id, "retry"], { style: "primary" });

/** @param {Letter} letter */
export function dropButton({ id, kind }) {
  const text =
    kind === "run" ? "The letter is cleared, and the run stays dead." : "The reply will never be sent.";
  const question = { title: "Drop this letter?", text, yes: "Drop it", no: "Keep it" };
  return actionButton("Drop", ["dlq", id, "drop"], { style: "danger", question });
}

/**
 * Sends the note that is typed in its card.
 * @param {string} id @param {"approve" | "reject" | "answer"} action @param {boolean} isPrimary
 */
export function decisionButton(id, action, isPrimary) {
  return actionButton(capitalised(action), ["approvals", id, action], {
    style: action === "reject" ? "danger" : isPrimary ? "primary" : undefined,
    body: (pressed) => ({ note: pressed.closest("article")?.querySelector("textarea")?.value ?? "" }),
  });
}

/** @param {string} id As agent/name. */
export function fireButton(id) {
  const [agent, ...name] = id.split("/");
  return actionButton("Fire now", ["schedules", agent, name.join("/"), "fire"]);
}
