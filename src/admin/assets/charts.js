// Charts. Horizontal positions are percentages, so they fit any width with no script and no stretched text.

import { h, svg } from "./dom.js";
import { NONE, day, interval, number } from "./format.js";

/** The middle of slot `index` of `slots`, moved by `shift` slots. @param {number} index @param {number} slots */
const slotX = (index, slots, shift = 0) => `${(((index + 0.5 + shift) / slots) * 100).toFixed(2)}%`;

/** @param {number} y @param {string} kind */
const rule = (y, kind) => svg("line", { class: kind, x1: 0, x2: "100%", y1: y, y2: y });

/** @param {{x: string, y: number}[]} points */
const connectingLines = (points) =>
  points
    .slice(1)
    .map(({ x, y }, i) => svg("line", { class: "line", x1: points[i].x, y1: points[i].y, x2: x, y2: y }));

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} headline The figure for the whole period.
 * @property {"line" | "bars"} shape
 * @property {string} tone
 * @property {{day: string, value: number | null}[]} points Null where there is nothing to measure.
 * @property {(value: number) => string} format
 * @property {number} [max] The top of the scale, if not the highest value.
 */

/** @param {Series} series */
export function dailyChart({ name, headline, shape, tone, points, format, max }) {
  const [top, bottom, slots] = [18, 92, points.length];
  const highest = max ?? Math.max(0, ...points.map(({ value }) => value ?? 0));
  const known = points.flatMap(({ day: date, value }, index) => {
    if (value === null) return [];
    const y = bottom - (value / (highest || 1)) * (bottom - top);
    return [{ index, x: slotX(index, slots), y, label: `${day(date)}: ${format(value)}` }];
  });
  const mark = (/** @type {typeof known[number]} */ { index, x, y }) =>
    shape === "line"
      ? svg("circle", { class: "dot", cx: x, cy: y, r: slots > 40 ? 1.5 : 3 })
      : svg("rect", {
          class: "bar",
          x: slotX(index, slots, -0.34),
          width: `${68 / slots}%`,
          y,
          height: bottom - y,
          rx: 2,
        });
  const slot = (/** @type {typeof known[number]} */ point) =>
    svg(
      "g",
      { class: "slot" },
      svg("rect", {
        class: "reach",
        x: slotX(point.index, slots, -0.5),
        width: `${100 / slots}%`,
        y: top,
        height: bottom - top,
      }),
      mark(point),
      svg("text", { class: "reading", x: "100%", y: 10, "text-anchor": "end" }, point.label),
    );
  const plot = svg(
    "svg",
    { class: `plot ${tone}`, height: 110, role: "img", "aria-label": `${name} by day` },
    rule(top, "grid"),
    rule((top + bottom) / 2, "grid"),
    rule(bottom, "axis"),
    known.length > 0
      ? svg("text", { x: 0, y: 10 }, format(highest))
      : svg("text", { x: "50%", y: 42, "text-anchor": "middle" }, "Nothing to measure"),
    svg("text", { x: 0, y: 108 }, day(points[0].day)),
    svg("text", { x: "100%", y: 108, "text-anchor": "end" }, day(points[slots - 1].day)),
    shape === "line" && connectingLines(known),
    known.map(slot),
  );
  return h(
    "figure",
    {},
    h("figcaption", {}, h("span", { class: "muted" }, name), h("strong", {}, headline)),
    plot,
  );
}

/**
 * @typedef {object} VersionPoint
 * @property {string} name
 * @property {number | null} value Null where there is nothing to measure.
 * @property {number} [low]
 * @property {number} [high]
 * @property {{tone: string, sign?: string}} [mark] The promotion or rollback that made it the version in use.
 */

/**
 * Oldest first. The headline is the figure for the version in use.
 * @param {Pick<Series, "name" | "tone" | "format" | "max"> & {points: VersionPoint[]}} series
 */
export function versionChart({ name, tone, points, format, max }) {
  const [top, bottom, slots] = [22, 112, points.length];
  const highest = max ?? Math.max(0, ...points.map(({ value }) => value ?? 0));
  const level = (/** @type {number} */ value) => bottom - (value / (highest || 1)) * (bottom - top);
  const known = points.flatMap(({ value }, i) => (value === null ? [] : { x: slotX(i, slots), y: level(value) }));
  const every = Math.ceil(slots / 4);
  /** @param {VersionPoint} point @param {number} index */
  const slot = ({ name: version, value, low, high, mark }, index) => {
    const [x, range] = [slotX(index, slots), low !== undefined && high !== undefined && { low, high }];
    const reading = value === null ? "no runs" : `${format(value)} ${range ? interval(range, format) : ""}`;
    const reach = { x: slotX(index, slots, -0.5), width: `${100 / slots}%`, y: top, height: bottom - top };
    return svg(
      "g",
      { class: "slot", "text-anchor": "middle" },
      svg("rect", { class: "reach", ...reach }),
      range && svg("line", { class: "range", x1: x, x2: x, y1: level(range.low), y2: level(range.high) }),
      value !== null && svg("circle", { class: "dot", cx: x, cy: level(value), r: 4 }),
      mark?.sign && svg("text", { class: `sign ${mark.tone}`, x, y: bottom + 17 }, mark.sign),
      (slots - 1 - index) % every === 0 && svg("text", { x, y: bottom + 32 }, version.slice(0, 6)),
      svg("text", { class: "reading", x: "100%", y: 10, "text-anchor": "end" }, `${version}: ${reading}`),
    );
  };
  const plot = svg(
    "svg",
    { class: `plot ${tone}`, height: 148, role: "img", "aria-label": `${name} by version` },
    rule(top, "grid"),
    rule((top + bottom) / 2, "grid"),
    rule(bottom, "axis"),
    svg("text", { x: 0, y: 10 }, known.length > 0 ? format(highest) : "Nothing to measure"),
    connectingLines(known),
    points.map(slot),
  );
  const now = points[slots - 1].value;
  const headline = h("strong", { title: "For the version in use" }, now === null ? NONE : format(now));
  return h("figure", {}, h("figcaption", {}, h("span", { class: "muted" }, name), headline), plot);
}

/** @param {number[]} errors @param {number | null} best */
const describe = (errors, best) =>
  `Errors: ${errors.map(number).join(", ")}.${best === null ? "" : ` The best is attempt ${best + 1}.`}`;

/** A run's error at each attempt. @param {number[]} errors @param {number | null} best */
export function errorCurve(errors, best) {
  const [top, bottom, highest] = [28, 112, Math.max(...errors) || 1];
  const points = errors.map((error, index) => ({
    x: slotX(index, errors.length),
    y: bottom - (error / highest) * (bottom - top),
  }));
  const every = Math.ceil(errors.length / 8);
  const attempt = (/** @type {typeof points[number]} */ { x, y }, /** @type {number} */ index) =>
    svg(
      "g",
      { class: index === best ? "best good" : null, "text-anchor": "middle" },
      index === best && svg("circle", { class: "halo", cx: x, cy: y, r: 10 }),
      svg("circle", { class: "dot", cx: x, cy: y, r: 4.5 }),
      (index === best || index % every === 0) && [
        svg("text", { class: "value", x, y: y - 15 }, number(errors[index])),
        svg("text", { x, y: bottom + 25 }, index === best ? `${index + 1} · best` : index + 1),
      ],
    );
  return svg(
    "svg",
    { class: "plot busy", height: 142, role: "img", "aria-label": describe(errors, best) },
    rule(top, "grid"),
    rule((top + bottom) / 2, "grid"),
    rule(bottom, "axis"),
    connectingLines(points),
    points.map(attempt),
  );
}

/** A run's errors as a line of text, for a list. @param {number[]} errors @param {number | null} best */
export function errorTrail(errors, best) {
  const isShown = (/** @type {number} */ i) =>
    errors.length <= 4 || i === 0 || i === best || i === errors.length - 1;
  const parts = errors.flatMap((error, index) => {
    if (!isShown(index)) return [];
    const before = index === 0 ? "" : isShown(index - 1) ? " → " : " … ";
    return [before, h(index === best ? "strong" : "span", {}, number(error))];
  });
  return h("span", { class: "trail", title: describe(errors, best) }, parts);
}
