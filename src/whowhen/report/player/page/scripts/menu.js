// A menu of speakers or formats, opened beside a button. A long one has columns, so that all of it shows.

import { byId, fromTemplate, showSpeaker } from "./dom.js";
import { clamp } from "./spans.js";

const MOST_IN_COLUMN = 8;

/** Each choice is `{name, act, colour?, hint?, key?, current?}`, where `key` is a digit that picks it. */
export function openMenu(anchor, heading, choices) {
  const menu = byId("menu");
  const buttons = choices.map((choice) => {
    const button = fromTemplate("choice");
    showSpeaker(button, choice);
    button.querySelector("i").hidden = !choice.colour;
    button.querySelector("small").textContent = choice.hint ?? "";
    button.querySelector("kbd").textContent = choice.key ?? "";
    button.title = choice.name;
    button.onclick = () => {
      menu.close();
      choice.act();
    };
    return button;
  });
  const columns = clamp(Math.ceil(choices.length / MOST_IN_COLUMN), 1, innerWidth < 640 ? 2 : 3);
  const rows = Math.ceil(choices.length / columns);
  menu.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, ArrowRight: rows, ArrowLeft: -rows }[event.key];
    const picked = buttons[choices.findIndex(({ key }) => key === event.key)];
    if (!step && !picked) return;
    event.preventDefault();
    event.stopPropagation();
    if (picked) picked.click();
    else buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length).focus();
  };
  byId("menu-heading").textContent = heading;
  byId("choices").replaceChildren(...buttons);
  menu.style.setProperty("--columns", columns);
  menu.style.setProperty("--rows", rows);
  const { left, top, bottom } = anchor.getBoundingClientRect();
  menu.showModal();
  menu.style.left = `${clamp(left, 8, document.documentElement.clientWidth - menu.offsetWidth - 8)}px`;
  const fitsBelow = bottom + menu.offsetHeight + 12 <= innerHeight;
  menu.style.top = `${fitsBelow ? bottom + 4 : Math.max(8, top - 4 - menu.offsetHeight)}px`;
  (buttons[choices.findIndex((choice) => choice.current)] ?? buttons[0]).focus();
}

/** The digit that stands for a speaker everywhere on the page; only the first nine have one. */
export function keyOf(labels, speaker) {
  const place = labels.speakers.indexOf(speaker);
  return place < 9 ? String(place + 1) : undefined;
}
