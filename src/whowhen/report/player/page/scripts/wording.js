// Times, counts and names, as people read them.

/** 1:05 or 1:02:05, cut short as players do. */
export function clock(seconds, decimals = 0) {
  const unit = 10 ** decimals;
  const ticks = Math.floor(seconds * unit + 1e-6);
  const minutes = Math.floor(ticks / unit / 60);
  const rest = (ticks / unit - 60 * minutes).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

export const fromTo = ({ start, end }) => `${clock(start, 1)} to ${clock(end, 1)}`;

export function certainty({ checked, confidence }) {
  if (checked) return ["checked"];
  return confidence === null ? [] : [`confidence ${confidence.toFixed(2)}`];
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

export const oneLine = (name) => name.replace(/[\s\x00-\x1f\x7f-\x9f]+/g, " ").trim();

export const escapedForPattern = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
