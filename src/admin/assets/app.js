// Shows the page that the address names, and keeps it current while the tab is in view.

import { ApiError, get, messageOf } from "./api.js";
import { closeDialogs } from "./dialog.js";
import { byId, h } from "./dom.js";
import { capitalised } from "./format.js";
import { redraw } from "./guard.js";
import { renderMarkdown } from "./markdown.js";
import { patchChildren } from "./patch.js";
import { currentRoute, href } from "./router.js";
import { navLinks, sectionOf } from "./sections.js";
import { uncoverLastPressed } from "./toast.js";
import { empty, notice } from "./widgets.js";

/** @import { Status } from "./types.js" */

const DEFAULT_POLL_MS = 5000;

/** Counts loads, so that a slow answer cannot replace a newer one. */
let latest = 0;
/** @type {number | undefined} */
let timer;
/** The address of the page on screen, if that loaded. @type {string | undefined} */
let loaded;
/** @type {Status | undefined} */
let lastStatus;
let route = currentRoute();

const drawNav = () => patchChildren(byId("nav"), navLinks(route, lastStatus));

/** @param {Status} status */
function noteStatus(status) {
  lastStatus = status;
  drawNav();
}

/** @param {Element} view */
function draw(view) {
  const change = () => {
    patchChildren(byId("page"), [view]);
    byId("stale-notice").replaceChildren();
  };
  redraw(change, loaded === undefined);
  uncoverLastPressed();
}

/** @param {unknown} error */
function failure(error) {
  const why = capitalised(messageOf(error));
  return error instanceof ApiError && error.status === 404
    ? empty("question", "Not found", why, h("br"), h("a", { href: href("") }, "Back to the overview"))
    : empty("fault", "This page could not be loaded", why, h("br"), "It will keep trying.");
}

async function load() {
  clearTimeout(timer);
  const [loadNumber, address, section] = [++latest, location.hash, sectionOf(route)];
  /** @type {Promise<Status>} */
  const status = get("status");
  // A page that needs the status reports its failure. The others do without the counts beside the links.
  status.then(noteStatus, () => {});
  try {
    if (!section) throw new ApiError("There is no such page.", 404);
    const view = await section.page(route, status);
    await renderMarkdown(view);
    if (loadNumber !== latest) return;
    draw(view);
    loaded = address;
  } catch (error) {
    if (loadNumber !== latest) return;
    if (!(error instanceof ApiError)) console.error(error);
    if (loaded === address) {
      const stale = notice(
        "bad",
        h("strong", {}, "This page is out of date. "),
        capitalised(messageOf(error)),
      );
      redraw(() => patchChildren(byId("stale-notice"), [stale]), false);
    } else {
      draw(h("div", { "data-key": "failure" }, h("div", { class: "card" }, failure(error))));
      loaded = undefined;
    }
  }
  if (!document.hidden) timer = window.setTimeout(load, section?.pollMs ?? DEFAULT_POLL_MS);
}

function enter() {
  const isRun = route.section === "runs" && route.id !== "";
  const name = isRun ? `Run ${route.id.slice(0, 8)}` : (sectionOf(route)?.title ?? "Not found");
  document.title = `${name} · ratchetd`;
  loaded = undefined;
  drawNav();
  // On a phone the links are a strip that scrolls. scrollIntoView would also move where Tab starts from.
  const link = byId("nav").querySelector("[aria-current]");
  if (link) byId("nav").scrollLeft += link.getBoundingClientRect().left - (innerWidth - link.clientWidth) / 2;
  draw(h("p", { class: "loading" }, "Loading…"));
}

addEventListener("hashchange", () => {
  closeDialogs();
  const previous = route;
  route = currentRoute();
  // A new filter or period changes the page in place, and leaves the focus in its control.
  const isNewPage = previous.section !== route.section || previous.id !== route.id;
  if (isNewPage) enter();
  if (isNewPage || previous.query.get("before") !== route.query.get("before")) scrollTo(0, 0);
  if (isNewPage) byId("main").focus({ preventScroll: true });
  load();
});
addEventListener("refresh", load);
document.addEventListener("visibilitychange", () => document.hidden || load());
byId("skip").onclick = () => byId("main").focus();

enter();
load();
