// Line icons on a grid of 24.

import { svg } from "./dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";

const PATHS = {
  overview: "M5 20v-7M12 20V4M19 20V9",
  runs: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  person: "M8 8a4 4 0 1 0 8 0a4 4 0 1 0-8 0M4 21a8 6 0 0 1 16 0",
  trend: "M3 17l6-6l4 4l8-8M15 7h6v6",
  history: "M3 12a9 9 0 1 0 3-6.7L3 8M3 3v5h5M12 8v4l3 2",
  letter: "M3 6h18v13H3zM3 7l9 7l9-7",
  clock: `${RING}M12 7v5l3 2`,
  workers: "M4 4h16v7H4zM4 14h16v6H4zM8 7.5h.5M8 17h.5",
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 4 2c-1 .7-1.5 1-1.5 2M12 17h.01`,
  audit: "M6 3h9l4 4v14H6zM10 12h5M10 16h5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  dash: "M6 12h12",
  plus: "M12 5v14M5 12h14",
  fault: "M12 4l9 16H3zM12 10v4M12 17h.01",
  model: "M12 3l2.3 6.7L21 12l-6.7 2.3L12 21l-2.3-6.7L3 12l6.7-2.3z",
  engine: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  tool: "M5 7l5 5l-5 5M13 17h6",
  grade: "M4 4h16v16H4zM8 12l3 3l5-6",
  feedback: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-2",
  note: "M10 12a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
