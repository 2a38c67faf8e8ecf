// The list of speakers, with their talk time and a field for each name.

import { byId, fromTemplate } from "./dom.js";
import { keyOf } from "./menu.js";
import { countHiddenRows } from "./overflow.js";
import { renaming } from "./turn-edits.js";
import { clock, counted, percent } from "./wording.js";

// From so many speakers, each gets a single row.
const COMPACT_FROM = 8;

export function showSpeakers({ labels, playback, reference }, actions) {
  const list = byId("speakers");
  // Items outlive edits, so that a click or the focus on its way to one is not lost.
  const items = new Map();

  function newItem(number) {
    const item = fromTemplate("speaker");
    const [field, speaker] = [item.querySelector("input"), () => labels.everyone[number]];
    item.id = `speaker-${number}`;
    field.addEventListener("focus", () => {
      if (labels.draft) return;
      field.select();
      labels.draft = () =>
        field.value === field.dataset.shown ? null : renaming(labels, speaker(), field.value);
    });
    // If only the window lost the focus, the name may be half typed.
    field.addEventListener("blur", () => document.activeElement !== field && labels.settle());
    field.addEventListener("keydown", (event) => {
      if (event.key === "Escape") field.value = field.dataset.shown;
      if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
      event.stopPropagation();
      field.blur();
    });
    item.querySelector(".listen").onclick = () => actions.listenTo(speaker());
    item.querySelector(".merge").onclick = (event) => actions.merge(speaker(), event.currentTarget);
    return item;
  }

  function fill(item, speaker) {
    const [field, match] = [item.querySelector("input"), reference?.matches.get(speaker)];
    const facts = [clock(speaker.seconds), counted(speaker.turns.length, "turn")];
    if (reference) facts.push(match ? `ref: ${match.name}` : "ref: nobody");
    field.value = speaker.name;
    // A field drops line breaks, so its text need not be the name.
    field.dataset.shown = field.value;
    item.style.setProperty("--speaker", speaker.colour);
    item.style.setProperty("--share", speaker.share);
    item.querySelector(".share").textContent = percent(speaker.share);
    item.title = item.querySelector(".facts").textContent = facts.join(" · ");
    item.querySelector("kbd").textContent = keyOf(labels, speaker) ?? "";
    item.querySelector(".merge").disabled = labels.speakers.length < 2;
  }

  function showCurrent() {
    for (const [number, item] of items)
      item.classList.toggle("current", playback.turn?.speaker.number === number);
  }

  function showAll() {
    for (const [number, item] of items) if (!labels.everyone[number]?.turns.length) item.remove();
    labels.speakers.forEach((speaker, place) => {
      if (!items.has(speaker.number)) items.set(speaker.number, newItem(speaker.number));
      const item = items.get(speaker.number);
      fill(item, speaker);
      if (!item.isConnected) list.insertBefore(item, list.children[place] ?? null);
    });
    list.classList.toggle("crowded", labels.speakers.length >= COMPACT_FROM);
    byId("speaker-count").textContent = counted(labels.speakers.length, "speaker");
    showCurrent();
  }

  labels.on("change", showAll);
  labels.on("settled", () => {
    if (list.contains(document.activeElement)) document.activeElement.closest("input")?.blur();
    showAll();
  });
  countHiddenRows(list, list);
  playback.on("turn", showCurrent);
  showAll();
}
