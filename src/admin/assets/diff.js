// A git patch, file by file.

import { h } from "./dom.js";
import { count } from "./format.js";

/** This counts the whole patch. More would make each poll slow. */
const MAX_LINES = 3000;
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** @param {string} line */
const coloured = (line) => h("span", { class: KINDS[line[0]] }, `${line}\n`);

/** @param {string} text One file's part of a patch. */
function parse(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  const hunk = lines.findIndex((line) => line.startsWith("@@"));
  // With no hunk, as for a binary file or a change of mode, the header is all there is to show.
  const body = lines.slice(hunk < 0 ? 1 : hunk);
  const marked = (/** @type {string} */ sign) =>
    hunk < 0 ? 0 : body.filter((line) => line.startsWith(sign)).length;
  const name = / "?b\/(.*?)"?$/.exec(lines[0])?.[1] ?? lines[0];
  return { name, body, added: marked("+"), removed: marked("-") };
}

/** Every line, with the headers that tell of modes and renames. @param {string} patch */
export function fullDiff(patch) {
  const lines = patch.replace(/\n$/, "").split("\n");
  let isHeader = patch.startsWith("--- ");
  const code = h(
    "code",
    {},
    lines.map((line) => {
      isHeader = line.startsWith("diff --git ") || (isHeader && !line.startsWith("@@"));
      return isHeader ? h("span", { class: "header" }, `${line}\n`) : coloured(line);
    }),
  );
  return h("div", { class: "diff whole" }, h("pre", {}, code));
}

/** @param {string} patch @param {string} [command] The command that prints all of it. */
export function diffView(patch, command = "ratchetd runs show --diff") {
  let linesLeft = MAX_LINES;
  const files = patch.split(/^(?=diff --git )/m).map(parse);
  return files.map(({ name, body, added, removed }) => {
    const shown = body.slice(0, linesLeft);
    linesLeft -= shown.length;
    const omitted = body.length - shown.length;
    const summary = h(
      "summary",
      {},
      h("span", { class: "grow mono" }, name),
      h("span", { class: "toned good" }, `+${added}`),
      h("span", { class: "toned bad" }, `−${removed}`),
    );
    const lines = shown.map(coloured);
    const rest =
      omitted > 0 && h("span", { class: "hunk" }, `${count(omitted, "more line")}: see ${command}`);
    const code = h("pre", { tabindex: 0 }, h("code", {}, lines, rest));
    return h("details", { class: "diff", open: files.length <= 5, "data-key": name }, summary, code);
  });
}
