// The buttons that change something.

import { messageOf, pathOf, post } from "./api.js";
import { confirmed } from "./dialog.js";
import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { disableBriefly, isIntended } from "./guard.js";
import { discardDraft } from "./notes.js";
import { refresh, runHref } from "./router.js";
import { toast } from "./toast.js";

/** @import { Question } from "./dialog.js" */
/** @import { Agent, DeadLetter, Proposal } from "./types.js" */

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
    const button = /** @type {Element} */ (event.currentTarget);
    if (event.detail > 1 || pending.has(path) || !isIntended(button)) return;
    if (question && !(await confirmed(question))) return;
    pending.add(path);
    try {
      /** @type {{message: string, run: string | null}} */
      const { message, run } = await post(path, body?.(button));
      const note = button.closest("article")?.querySelector("textarea")?.dataset.note;
      if (note) discardDraft(note);
      disableBriefly(button);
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
  return h("button", { type: "button", class: style, "data-key": key, "data-action": path, onclick }, label);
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
  const question = { title: `Cancel run ${id.slice(0, 8)}?`, text, yes: "Cancel the run", no: "Let it run" };
  return actionButton("Cancel", ["runs", id, "cancel"], { style: "danger", question });
}

/** @param {string} id */
export const rerunButton = (id) => actionButton("Run again", ["runs", id, "rerun"], { opensRun: true });

/** @param {DeadLetter} letter */
export const retryButton = ({ id }) => actionButton("Retry", ["dlq", id, "retry"], { style: "primary" });

/** @param {DeadLetter} letter */
export function dropButton({ id, kind, run }) {
  const text =
    kind === "run" ? "The dead letter is cleared, and the run stays dead." : "The reply will never be sent.";
  const title = `Drop the dead letter of run ${run.slice(0, 8)}?`;
  const question = { title, text, yes: "Drop it", no: "Keep it" };
  return actionButton("Drop", ["dlq", id, "drop"], { style: "danger", question });
}

/** @param {Element} pressed */
const noteInCard = (pressed) => ({ note: pressed.closest("article")?.querySelector("textarea")?.value ?? "" });

/**
 * Sends the note that is typed in its card.
 * @param {string} id @param {"approve" | "reject" | "answer"} action @param {boolean} isPrimary
 */
export function decisionButton(id, action, isPrimary) {
  return actionButton(capitalised(action), ["approvals", id, action], {
    style: action === "reject" ? "danger" : isPrimary ? "primary" : undefined,
    body: noteInCard,
  });
}

/** @param {Proposal} proposal */
const changeTarget = ({ change }) => (change.kind === "edit" ? change.file : `the memory of ${change.scope}`);

/** @param {Proposal} proposal */
export function acceptButton(proposal) {
  const text = `It changes ${changeTarget(proposal)} for ${proposal.agent} from the next run on, and can be rolled back.`;
  const title = `Accept proposal ${proposal.id.slice(0, 8)}?`;
  const question = { title, text, yes: "Accept it", no: "Not yet", isSafe: true };
  return actionButton("Accept", ["proposals", proposal.id, "accept"], { style: "primary", question });
}

/** Sends the note that is typed in its card. @param {string} id The proposal's ID. */
export const rejectButton = (id) =>
  actionButton("Reject", ["proposals", id, "reject"], { style: "danger", body: noteInCard });

/** @param {Proposal} proposal Its agent's newest promotion that has not been rolled back. */
export function rollBackButton(proposal) {
  const { id, agent } = proposal;
  const text = `The change that ${id.slice(0, 8)} made to ${changeTarget(proposal)} is undone from the next run on. Other edits stay.`;
  const question = { title: `Roll ${agent} back?`, text, yes: "Roll it back", no: "Keep it" };
  return actionButton("Roll back", ["proposals", id, "rollback"], { style: "danger", question, key: id });
}

/** @param {string} id In the form agent/name. */
export function fireButton(id) {
  const [agent, ...name] = id.split("/");
  return actionButton("Fire now", ["schedules", agent, name.join("/"), "fire"]);
}
