// Calls to /api. The browser adds the cookie.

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
  // Signed out, the same address serves the sign-in page.
  if (response.status === 401) location.reload();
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

/** @param {string} path @param {object} [body] @param {Record<string, string>} [headers] */
export function post(path, body = {}, headers = {}) {
  return call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
}

/** @param {...string} segments */
export const pathOf = (...segments) => segments.map(encodeURIComponent).join("/");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
