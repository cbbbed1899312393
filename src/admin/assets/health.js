// "Is it working?", in a line and its reasons.

import { h } from "./dom.js";
import { capitalised, count } from "./format.js";
import { icon } from "./icons.js";
import { href } from "./router.js";

/** @import { Status } from "./types.js" */

/** What stops work, or has raised an alert. @param {Status} status */
export function faults({ agents, daemons, incidents }) {
  const unserved = agents.filter(({ name }) => !daemons.some((daemon) => daemon.agents.includes(name)));
  const absent = unserved.map(({ name }) => `no daemon runs ${name}`);
  return [
    ...new Set([
      ...absent,
      ...daemons.flatMap(({ problems }) => problems),
      ...incidents.map(({ text }) => text),
    ]),
  ];
}

/** @param {Status} status */
export function healthBanner(status) {
  const { agents, daemons, dead_letters: letters, working: isWorking } = status;
  const concerns = [
    ...faults(status).map((text) => h("a", { href: href("workers") }, capitalised(text))),
    ...agents
      .filter(({ paused }) => paused !== null)
      .map(({ name }) => `${name} is paused, and its requests wait`),
    ...(letters > 0
      ? [h("a", { href: href("dead-letters") }, `${count(letters, "dead letter")} to retry or drop`)]
      : []),
  ];
  const [tone, title] = !isWorking
    ? [faults(status).length > 0 ? "bad" : "warn", "Something needs attention"]
    : concerns.length > 0
      ? ["warn", "Working, with something to look at"]
      : ["good", "Everything is working"];
  const detail =
    concerns.length > 0
      ? h(
          "ul",
          {},
          concerns.map((concern) => h("li", {}, concern)),
        )
      : h(
          "p",
          {},
          `${count(daemons.length, "daemon")} and ${count(agents.length, "agent")}, with no alerts.`,
        );
  return h(
    "section",
    { class: `health ${tone}`, "aria-label": "Health" },
    icon(tone === "good" ? "check" : "fault"),
    h("div", {}, h("strong", {}, title), detail),
  );
}
