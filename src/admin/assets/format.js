// Numbers and times, as people read them.

/** @import { Tokens } from "./types.js" */

export const NONE = "–";

const PLAIN = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DAY = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", timeZone: "UTC" });
const MOMENT = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  day: "numeric",
  month: "short",
  year: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  timeZoneName: "short",
});

/** @param {number | null} value */
export const number = (value) => (value === null ? NONE : PLAIN.format(value));

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number | null} share */
export const percent = (share) => (share === null ? NONE : `${Math.round(share * 100)}%`);

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number | null} usd Null for a model with no price. */
export function dollars(usd) {
  if (usd === null) return NONE;
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd === 0 || usd >= 0.1 ? 2 : usd >= 0.01 ? 3 : 4;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {{low: number, high: number}} range @param {(value: number) => string} format */
export const interval = ({ low, high }, format) => `(${format(low)} to ${format(high)})`;

/** @param {Tokens} tokens */
export const totalTokens = (tokens) =>
  tokens.input + tokens.cached_input + tokens.cache_write + tokens.output;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${seconds % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {string} time */
export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  const minutes = Math.floor(Math.abs(ahead) / 60_000);
  // A time a few seconds ahead only means that this machine's clock is behind.
  if (minutes < 1) return ahead > 10_000 ? "in under a minute" : "just now";
  const hours = Math.floor(minutes / 60);
  const span = hours < 1 ? `${minutes} min` : hours < 48 ? `${hours} h` : `${Math.floor(hours / 24)} days`;
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

/** @param {string} time Shown in the reader's zone. */
export const moment = (time) => MOMENT.format(new Date(time));

/** @param {string} date Such as 2026-12-13. */
export const day = (date) => DAY.format(new Date(date));

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} name Such as max_attempts. */
export const words = (name) => name.replaceAll("_", " ");

/** The sum of the values that are known, or null if none is. @param {(number | null)[]} values */
export const sumKnown = (values) =>
  values.reduce((sum, value) => (value === null ? sum : (sum ?? 0) + value), null);
