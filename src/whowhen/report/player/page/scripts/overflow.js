// A list that scrolls can look complete, so a button under it says how many of its rows are out of sight.

import { element, oncePerFrame } from "./dom.js";

export function countHiddenRows(scroller, list) {
  const button = element("button", { className: "more plain", hidden: true });
  let below = 0;
  const count = oncePerFrame(() => {
    const box = scroller.getBoundingClientRect();
    const middles = [...list.children]
      .map((row) => row.getBoundingClientRect())
      .map((row) => row.y + row.height / 2);
    const above = middles.filter((middle) => middle < box.top).length;
    below = middles.filter((middle) => middle > box.bottom).length;
    button.textContent = [above && `↑ ${above} more`, below && `↓ ${below} more`].filter(Boolean).join("  ");
    button.hidden = !above && !below;
  });
  button.onclick = () =>
    scroller.scrollTo({ top: below ? scroller.scrollTop + 0.8 * scroller.clientHeight : 0 });
  scroller.after(button);
  scroller.addEventListener("scroll", count);
  new ResizeObserver(count).observe(scroller);
  new MutationObserver(count).observe(list, { childList: true });
}
