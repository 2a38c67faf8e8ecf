// The transcript or, without one, the list of turns: it follows playback, and a click in it seeks.

import { byId } from "./dom.js";
import { Following } from "./following.js";
import { startedBy } from "./spans.js";

export function showTranscript({ labels, playback, lines, typing }, actions) {
  const following = new Following(byId("lines"), byId("follow"));
  const [markLine, markWord] = [marker(), marker()];
  let inOrder = [];

  function showPosition(jumped) {
    const spoken = inOrder[startedBy(inOrder, playback.time) - 1];
    const opening = playback.turn?.words[0];
    // A turn begins a moment before its first word.
    const word = !spoken || opening?.start > spoken.start ? opening : spoken;
    const line = labels.hasWords ? word?.line : lines.all[playback.turn?.place];
    lines.currentWord = word;
    const moved = [markLine(line?.node), markWord(word === spoken ? word?.node : undefined)];
    const target = word?.node ?? line?.node;
    // A line that is being typed stays where it is.
    if (typing.active) following.watch(target);
    else if (jumped || moved.includes(true)) following.moveTo(target, jumped);
  }

  function showLabels() {
    byId("app").classList.toggle("turns-only", !labels.hasWords);
    lines.draw();
    inOrder = labels.words.toSorted((a, b) => a.start - b.start);
    byId("no-lines").hidden = lines.all.length > 0;
    showPosition(false);
  }

  byId("lines").addEventListener("click", ({ target }) => {
    const line = lines.at(target);
    if (!line) return;
    const word = lines.wordAt(target);
    if (target.closest(".who")) actions.reassign(line.turn ? { turn: line.turn } : line, target);
    else if (!getSelection().isCollapsed || (!word && target.isContentEditable)) return;
    else playback.seek((word ?? line).start, line.turn ?? (word ?? line.words[0]).turn);
  });
  labels.on("change", showLabels);
  playback.on("time", () => showPosition(false));
  playback.on("seek reveal", () => showPosition(true));
  showLabels();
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
