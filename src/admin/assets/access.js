// Who is signed in, and whether they may change anything. The server enforces that; the pages only follow it.

import { byId } from "./dom.js";

/**
 * Every answer of the API names the token's rights, so a page knows them before it draws, and follows a change.
 * With `read-only` on the body, the style sheet hides whatever would be refused.
 * @param {Headers} headers
 */
export function noteAccess(headers) {
  const access = headers.get("ratchetd-access");
  if (access === null) return;
  const isReadOnly = access === "read-only";
  document.body.classList.toggle("read-only", isReadOnly);
  const name = headers.get("ratchetd-token-name");
  const text = name === null ? "" : `Signed in as ${name}${isReadOnly ? " (read-only)" : ""}`;
  if (byId("signed-in").textContent !== text) byId("signed-in").textContent = text;
}
