// Numbers, and how they are written.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? -Infinity), -Infinity);
export const smallest = (values) => values.reduce((least, value) => Math.min(least, value ?? Infinity), Infinity);

export const signed = (value, digits) =>
  value
    .toFixed(digits)
    .replace(/^-(?=[0.]+$)/, "")
    .replace("-", "−");
export const percent = (share, digits = 0) => (share === null ? "n/a" : `${(100 * share).toFixed(digits)}%`);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
