// Dialogs for what is too large to come with a run: all that a model was sent, and a step's text uncut.

import { get, messageOf, pathOf } from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { capitalised, count } from "./format.js";
import { notice, output } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { ModelInput, SentMessage, Step } from "./types.js" */

/** @type {Record<ModelInput["purpose"], string>} */
const PURPOSES = {
  turn: "the agent's next turn",
  summary: "a summary of the conversation",
  intent: "whether the message is a request",
  goal: "a draft of the goal's criteria",
  judge: "a verdict on the attempt",
  review: "a verdict on a finding",
  engine: "an engine's next turn",
};
const PREVIEW_LENGTH = 160;

/** The buttons that lead to more of a step, if there is more. @param {string} run @param {Step} step */
export function moreButtons(run, { call, is_cut: isCut, number, title }) {
  if (call === null && !isCut) return null;
  const showInput = () => read(`Input of call ${call}`, pathOf("runs", run, "calls", String(call)), inputView);
  const showText = () => read(title, pathOf("runs", run, "steps", String(number)), (step) => output(step.text));
  return h(
    "div",
    { class: "actions more" },
    call !== null && h("button", { onclick: showInput }, "What the model was sent"),
    isCut && h("button", { onclick: showText }, "Read all of it"),
  );
}

/** @param {string} title @param {string} path @param {(answer: any) => Child} view */
async function read(title, path, view) {
  const body = h("div", { class: "reading" }, h("p", { class: "loading" }, "Loading…"));
  const close = h("button", { onclick: () => dialog.close(), autofocus: true }, "Close");
  const dialog = openDialog(title, body, h("div", { class: "actions" }, close));
  dialog.classList.add("reader");
  const content = await get(path).then(view, (error) => notice("bad", capitalised(messageOf(error))));
  body.replaceWith(h("div", { class: "reading" }, content));
}

/** @param {ModelInput} input */
function inputView({ purpose, agent, model, answered, missing, system, tools, messages, schema }) {
  const about = `${agent} asked ${model ?? "a model"} for ${PURPOSES[purpose]}.`;
  const offered = tools.map(({ name, description, parameters }) =>
    part(name, `${description}\n\n${asJson(parameters)}`),
  );
  return [
    h("p", { class: "muted" }, about, !answered && " The call failed."),
    missing !== null && notice("warn", missing),
    system !== null && part("System prompt", system),
    tools.length > 0 &&
      h("details", { class: "input-part" }, h("summary", {}, h("strong", {}, count(tools.length, "tool"))), offered),
    schema !== null && part("Schema of the reply", asJson(schema)),
    // The last message is the one that the model answered.
    messages.map((message, index) => messagePart(message, index === messages.length - 1)),
  ];
}

/** @param {SentMessage} message @param {boolean} isOpen */
function messagePart({ role, text, calls, tool, image, raw }, isOpen) {
  const lines = [text, ...calls.map((call) => `${call.name} ${call.arguments}`), image && `[An image: ${image}]`];
  const title = role === "tool" ? `Result of ${tool ?? "a tool"}` : capitalised(role);
  const original = raw.length > 0 && part("As the model wrote it", asJson(raw));
  return part(title, lines.filter(Boolean).join("\n"), isOpen, original);
}

/** @param {string} title @param {string} text @param {boolean} [open] @param {Child} [more] */
function part(title, text, open, more) {
  const preview = h("span", { class: "muted grow clip" }, text.slice(0, PREVIEW_LENGTH));
  const summary = h("summary", {}, h("strong", {}, title), preview);
  return h("details", { class: "input-part", open }, summary, output(text), more);
}

/** @param {unknown} value */
const asJson = (value) => JSON.stringify(value, null, 2);
