// The record of each command that a run ran.

import { h } from "./dom.js";
import { duration, moment } from "./format.js";
import { facts, output, tag } from "./widgets.js";

/** @import { Command } from "./types.js" */

/** Quotes a word as a shell would need. @param {string} word */
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @param {Command} record */
export function commandRecord(record) {
  const { exit_code: code, stdout_tail: stdout, stderr_tail: stderr } = record;
  const line = record.command.map(quoted).join(" ");
  const summary = h(
    "summary",
    {},
    h("span", { class: "grow clip mono" }, line),
    tag(code === null ? "no exit code" : `exit ${code}`, code === 0 ? "good" : "bad"),
    h("span", { class: "meters" }, h("span", {}, duration(record.duration_ms))),
  );
  const about = facts([
    ["Command", h("span", { class: "mono" }, line)],
    ["Note", record.note],
    ["Folder", record.cwd],
    ["Started", moment(record.started_at)],
    ["Error", record.error],
    ["ID", record.command_id],
    ["Retry of", record.parent_command_id],
  ]);
  return h(
    "details",
    { class: "fold", "data-key": record.command_id },
    summary,
    about,
    stdout && [h("h3", {}, "Standard output"), output(stdout)],
    stderr && [h("h3", {}, "Standard error"), output(stderr)],
  );
}
