// Addresses of the form #/section/id?query.

/** @import { Route } from "./types.js" */

/** @returns {Route} */
export function currentRoute() {
  const [, section = "", id = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, id, query: new URLSearchParams(query) };
}

/** @param {string} section @param {Record<string, string>} [query] Empty values are left out. */
export function href(section, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${section}${search && `?${search}`}`;
}

/** @param {string} id */
export const runHref = (id) => `#/runs/${encodeURIComponent(id)}`;

/** Has the page fetched again now, and not at its next poll. */
export const refresh = () => dispatchEvent(new Event("refresh"));
