// The transcript or, without one, the list of turns.
//
// All of it is in the document, so that the browser can search, copy and print it. It comes in groups that
// are laid out only near the screen (`content-visibility`), which keeps hours of it quick.

import { byId, element } from "./dom.js";
import { Following } from "./following.js";
import { Paragraph } from "./paragraph.js";
import { startedBy } from "./spans.js";

const GROUP_SIZE = 16;

/** `spoken` holds paragraphs of phrases: each a turn's number or null, and a [start, text] for each word. */
export function showTranscript(spoken, { labels, playback }, actions) {
  const paragraphs = spoken
    ? spoken.map(
        (phrases) => new Paragraph(phrases.map(([turn, words]) => [labels.turns[turn] ?? null, words])),
      )
    : labels.turns.map((turn) => new Paragraph([[turn, []]]));
  const phrases = paragraphs.flatMap((paragraph) => paragraph.phrases);
  const words = phrases.flatMap((phrase) => phrase.words).sort((a, b) => a.start - b.start);
  const wordOf = new Map(words.map((word) => [word.node, word]));
  const firstPhraseOf = new Map(phrases.map((phrase) => [phrase.turn, phrase]).reverse());
  const following = new Following(byId("lines"), byId("follow"));
  const [markLine, markWord] = [marker(), marker()];

  function showPosition(jumped) {
    const word = words[startedBy(words, playback.time) - 1];
    const opening = firstPhraseOf.get(playback.turn);
    // A turn begins a moment before its first word.
    const phrase = !word || opening?.start > word.start ? opening : word.phrase;
    const moved = [markLine(phrase?.line), markWord(phrase === word?.phrase ? word?.node : undefined)];
    if (jumped || moved.includes(true))
      following.moveTo(phrase === word?.phrase ? word?.node : phrase?.node, jumped);
  }

  function showLabels() {
    for (const paragraph of paragraphs) paragraph.update();
    showPosition(false);
  }

  byId("lines").addEventListener("click", ({ target }) => {
    const [line, name, word] = [target.closest(".line"), target.closest(".who"), wordOf.get(target)];
    const own = phrases.filter((phrase) => phrase.line === line);
    if (name) actions.reassign([...new Set(own.map((phrase) => phrase.turn))], name);
    else if (line && getSelection().isCollapsed)
      playback.seek((word ?? own[0]).start, (word?.phrase ?? own[0]).turn);
  });
  labels.on("change", showLabels);
  playback.on("time", () => showPosition(false));
  playback.on("seek", () => showPosition(true));
  byId("lines-heading").textContent = spoken ? "Transcript" : "Turns";
  byId("lines").classList.toggle("turns-only", !spoken);
  for (let first = 0; first < paragraphs.length; first += GROUP_SIZE) {
    const nodes = paragraphs.slice(first, first + GROUP_SIZE).map((paragraph) => paragraph.node);
    byId("lines").append(element("div", { className: "group" }, ...nodes));
  }
  if (!paragraphs.length) byId("lines").append(element("p", { className: "nothing" }, "Nobody was heard."));
}

/** A function that moves the class "current" to a node, and tells whether it moved. */
function marker() {
  let marked;
  return (node) => {
    if (node === marked) return false;
    marked?.classList.remove("current");
    node?.classList.add("current");
    marked = node;
    return true;
  };
}
