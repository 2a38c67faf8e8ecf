// A menu of speakers, opened beside a button.

import { byId, fromTemplate, showSpeaker } from "./dom.js";
import { clamp } from "./spans.js";

/** Each choice is `{speaker, key?, act}`, where `key` is a digit that picks it. */
export function chooseSpeaker(anchor, heading, choices) {
  const menu = byId("chooser");
  const buttons = choices.map(({ speaker, key, act }) => {
    const button = fromTemplate("choice");
    showSpeaker(button, speaker);
    button.querySelector("kbd").textContent = key ?? "";
    button.onclick = () => {
      menu.close();
      act();
    };
    return button;
  });
  menu.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const picked = buttons[choices.findIndex(({ key }) => key === event.key)];
    if (!step && !picked) return;
    event.preventDefault();
    if (picked) picked.click();
    else buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length).focus();
  };
  byId("chooser-heading").textContent = heading;
  byId("choices").replaceChildren(...buttons);
  menu.showModal();
  const { left, top, bottom } = anchor.getBoundingClientRect();
  menu.style.left = `${clamp(left, 8, document.documentElement.clientWidth - menu.offsetWidth - 8)}px`;
  const fitsBelow = bottom + menu.offsetHeight + 12 <= innerHeight;
  menu.style.top = `${fitsBelow ? bottom + 4 : Math.max(8, top - 4 - menu.offsetHeight)}px`;
}

/** The digit that stands for a speaker everywhere on the page; only the first nine have one. */
export function keyOf(labels, speaker) {
  const place = labels.speakers.indexOf(speaker);
  return place < 9 ? String(place + 1) : undefined;
}
