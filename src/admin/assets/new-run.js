// The dialog that gives an agent a task.

import { messageOf, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { icon } from "./icons.js";
import { runHref } from "./router.js";
import { notice, select } from "./widgets.js";

/** @import { Agent } from "./types.js" */

/** @param {Agent[]} agents */
export function newRunButton(agents) {
  const attributes = {
    type: "button",
    class: "primary needs-write",
    disabled: agents.length === 0,
    onclick: () => ask(agents),
  };
  return h("button", attributes, icon("plus"), "New run");
}

/** @param {Agent[]} agents */
function ask(agents) {
  const agent = select(
    "agent",
    agents.map(({ name }) => [name, name]),
    agents[0].name,
  );
  const task = h("textarea", { rows: 5, required: true, autofocus: true });
  const isDry = h("input", { type: "checkbox" });
  const problem = h("div", { role: "alert" });
  const start = h("button", { class: "primary" }, "Start");

  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    start.disabled = true;
    try {
      const { id } = await post("runs", { agent: agent.value, task: task.value, dry_run: isDry.checked });
      dialog.close();
      location.hash = runHref(id);
    } catch (error) {
      problem.replaceChildren(notice("bad", capitalised(messageOf(error))));
      start.disabled = false;
    }
  };
  const form = h(
    "form",
    { onsubmit },
    h("label", {}, "Agent", agent),
    h("label", {}, "Task", task),
    h("label", { class: "tick" }, isDry, "Dry run: grade it, and publish nothing"),
    problem,
    h(
      "div",
      { class: "actions" },
      h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
      start,
    ),
  );
  const dialog = openDialog("New run", form);
}
