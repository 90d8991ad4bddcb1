// Numbers and times, as people read them.

const SIZES = [[1e12, "T"], [1e9, "B"], [1e6, "M"], [1e3, "K"]];
const UNITS = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
let times, days; // Made when first needed, since that is slow.

/** `1.7K`. Starting `Intl.NumberFormat` would be the slowest script of the first load. */
export function compact(number) {
  const [size, unit] = SIZES.find(([size]) => number >= size * 0.99995) ?? [1, ""];
  return `${Math.round((number * 10) / size) / 10}${unit}`;
}

export const whole = (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ",");
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const dollars = (amount) => `$${amount >= 0.1 || !amount ? (amount ?? 0).toFixed(2) : Math.max(amount, 0.0001).toFixed(4)}`;
export const megabytes = (bytes) => (bytes == null ? "–" : `${Math.round(bytes / 2 ** 20)} MB`);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const day = (date) => (days ??= new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" })).format(date);

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  const [size, unit] = UNITS.find(([size]) => seconds >= 1.5 * size || size === 1);
  return `${Math.round(seconds / size)}${unit}`;
}

export function relative(moment) {
  const gap = moment - Date.now() / 1000;
  if (Math.abs(gap) < 2) return "now";
  return gap > 0 ? `in ${duration(gap)}` : `${duration(-gap)} ago`;
}

export function clock(moment) {
  const date = new Date(moment * 1000);
  times ??= new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
  return `${date.toDateString() === new Date().toDateString() ? "" : `${day(date)} `}${times.format(date)}`;
}

/** A JSON value on one line: `wiki: rw, reference: ro`. */
export function brief(value) {
  if (Array.isArray(value)) return value.map(brief).join(", ");
  if (typeof value !== "object" || value === null) return String(value);
  if (JSON.isRawJSON(value)) return value.rawJSON;
  return Object.entries(value).map(([key, item]) => `${key}: ${brief(item)}`).join(", ");
}
