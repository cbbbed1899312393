// The dashboard's pages, and the links to them.

import { h } from "./dom.js";
import { faults } from "./health.js";
import { icon } from "./icons.js";
import { approvalsPage } from "./page-approvals.js";
import { auditPage } from "./page-audit.js";
import { backtestsPage } from "./page-backtests.js";
import { deadLettersPage } from "./page-dead-letters.js";
import { ignoredPage } from "./page-ignored.js";
import { improvementsPage } from "./page-improvements.js";
import { overviewPage } from "./page-overview.js";
import { runPage } from "./page-run.js";
import { runsPage } from "./page-runs.js";
import { schedulesPage } from "./page-schedules.js";
import { workersPage } from "./page-workers.js";
import { href } from "./router.js";

/** @import { IconName } from "./icons.js" */
/** @import { Page, Route, Status } from "./types.js" */

/**
 * @typedef {object} Section
 * @property {string} path
 * @property {string} title
 * @property {IconName} icon
 * @property {Page} page
 * @property {number} [pollMs] Set for a page that changes faster than most.
 * @property {(status: Status) => number} [alarms] How many things there need someone.
 */

/** @type {Section[]} */
const SECTIONS = [
  { path: "", title: "Overview", icon: "overview", page: overviewPage },
  {
    path: "runs",
    title: "Runs",
    icon: "runs",
    pollMs: 2000,
    page: (route, status) => (route.id ? runPage : runsPage)(route, status),
  },
  {
    path: "approvals",
    title: "Approvals",
    icon: "person",
    pollMs: 2000,
    page: approvalsPage,
    alarms: (status) => status.approvals,
  },
  { path: "improvements", title: "Improvements", icon: "trend", page: improvementsPage },
  { path: "backtests", title: "Backtests", icon: "history", page: backtestsPage },
  {
    path: "dead-letters",
    title: "Dead letters",
    icon: "letter",
    pollMs: 2000,
    page: deadLettersPage,
    alarms: (status) => status.dead_letters,
  },
  { path: "schedules", title: "Schedules", icon: "clock", page: schedulesPage },
  {
    path: "workers",
    title: "Workers and alerts",
    icon: "workers",
    page: workersPage,
    alarms: (status) => faults(status).length,
  },
  { path: "ignored", title: "Why did nothing happen?", icon: "question", page: ignoredPage },
  { path: "audit", title: "Audit log", icon: "audit", page: auditPage },
];

/** @param {Route} route */
export const sectionOf = (route) => SECTIONS.find(({ path }) => path === route.section);

/** @param {Route} route @param {Status} [status] */
export function navLinks(route, status) {
  return SECTIONS.map(({ path, title, icon: name, alarms }) => {
    const count = status && alarms ? alarms(status) : 0;
    const attributes = { href: href(path), "aria-current": path === route.section && "page" };
    return h(
      "a",
      attributes,
      icon(name),
      h("span", {}, title),
      count > 0 && h("span", { class: "count" }, count),
    );
  });
}
