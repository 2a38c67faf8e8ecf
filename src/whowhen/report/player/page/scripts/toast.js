// A line that says what has just happened, and goes away.

import { byId } from "./dom.js";

const TOAST_MILLISECONDS = 3500;
let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MILLISECONDS);
}
