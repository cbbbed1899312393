// What waits for a person. The status does not count it, so the last list gives the number beside the link.

import { get } from "./api.js";

/** @import { Approval } from "./types.js" */

/** The list reads every waiting run, so pages that only want its length seldom ask. */
const RECOUNT_MS = 30_000;

let known = 0;
let askedAt = -Infinity;

export const approvalCount = () => known;

/** Oldest first. */
export async function listApprovals() {
  askedAt = performance.now();
  /** @type {{approvals: Approval[]}} */
  const { approvals } = await get("approvals");
  known = approvals.length;
  return approvals;
}

export async function recountApprovals() {
  if (performance.now() - askedAt > RECOUNT_MS) await listApprovals();
}
