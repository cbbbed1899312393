// Calls to /api. The browser adds the cookie.

import { noteAccess } from "./access.js";

const TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if there was no answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} [init] @returns {Promise<any>} */
async function call(path, init) {
  const response = await fetch(`/api/${path}`, { ...init, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(
    () => {
      throw new ApiError("The daemon is not answering.", 0);
    },
  );
  // To a browser that is signed out, the same address serves the sign-in page.
  if (response.status === 401) location.reload();
  noteAccess(response.headers);
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new ApiError(
    body?.error ?? `The daemon's answer (HTTP ${response.status}) could not be read.`,
    response.status,
  );
}

/** @param {string} path @param {Record<string, string>} [query] */
export function get(path, query) {
  return call(query ? `${path}?${new URLSearchParams(query)}` : path);
}

/** The idempotency key of each request that may or may not have taken effect. @type {Map<string, string>} */
const unanswered = new Map();

/** `crypto.randomUUID` is missing over plain HTTP. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * A request whose answer was lost is sent with the same key next time, so that it takes effect once.
 * @param {string} path @param {object} [content]
 */
export async function post(path, content = {}) {
  const body = JSON.stringify(content);
  const request = `${path} ${body}`;
  const key = unanswered.get(request) ?? newKey();
  unanswered.set(request, key);
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  try {
    const answer = await call(path, { method: "POST", headers, body });
    unanswered.delete(request);
    return answer;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const isRefused = error.status >= 400 && error.status < 500;
    if (isRefused) {
      unanswered.delete(request);
      throw error;
    }
    const cause = error.message.replace(/\.$/, "");
    throw new ApiError(`${cause}. This may have taken effect, and it is safe to try again.`, error.status);
  }
}

/** @param {...string} segments */
export const pathOf = (...segments) => segments.map(encodeURIComponent).join("/");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
