// The transcript or, without one, the list of turns.
//
// Every line is in the document, so that the browser can search, copy and print it. Lines come in groups
// that are laid out only near the screen (`content-visibility`), which keeps hours of them quick.

import { byId, element, fromTemplate, setText, showSpeaker } from "./dom.js";
import { Following } from "./following.js";
import { lengthOf, startedBy } from "./spans.js";
import { certainty } from "./turn-bar.js";
import { clock } from "./wording.js";

const GROUP_SIZE = 32;

/** Each of `spoken` is `{turn, words}`: a turn's number or null, and a [start, text] for each word. */
export function showTranscript(spoken, { labels, playback }, actions) {
  const lines = spoken ? spoken.map((line) => spokenLine(line, labels)) : labels.turns.map(turnLine);
  const words = lines.flatMap((line) => line.words).sort((a, b) => a.start - b.start);
  const byNode = new Map([...lines, ...words].map((part) => [part.node, part]));
  const following = new Following(byId("lines"), byId("follow"));
  const [markLine, markWord] = [marker(), marker()];
  const firstLines = new Map(lines.map((line) => [line.turn, line]).reverse());

  function showPosition(jumped) {
    const word = words[startedBy(words, playback.time) - 1];
    // In overlap, the line of the current turn is meant, whoever said the latest word.
    const line = word && word.line.turn === playback.turn ? word.line : lineOf(playback.turn, word);
    markWord(word?.node);
    if (markLine(line?.node) || jumped) following.moveTo(line?.node, jumped);
  }

  function lineOf(turn, word) {
    const own = firstLines.get(turn);
    return own && !(own.words.length && own.start < word?.line.start) ? own : word?.line;
  }

  byId("lines").addEventListener("click", ({ target }) => {
    const line = byNode.get(target.closest(".line"));
    if (!line || !getSelection().isCollapsed) return;
    if (target.closest(".who") && line.turn) actions.reassign(line.turn, target.closest(".who"));
    else playback.seek((byNode.get(target) ?? line).start, line.turn);
  });
  labels.on("change", () => showSpeakersOf(lines));
  playback.on("time", () => showPosition(false));
  playback.on("seek", () => showPosition(true));
  byId("lines-heading").textContent = spoken ? "Transcript" : "Turns";
  byId("lines").classList.toggle("turns-only", !spoken);
  showSpeakersOf(lines);
  for (let first = 0; first < lines.length; first += GROUP_SIZE) {
    const nodes = lines.slice(first, first + GROUP_SIZE).map((line) => line.node);
    byId("lines").append(element("div", { className: "group" }, ...nodes));
  }
  if (!lines.length) byId("lines").append(element("p", { className: "nothing" }, spoken ? "No words." : "No speech."));
}

function newLine(start, turn) {
  const node = fromTemplate("line");
  node.querySelector("time").textContent = clock(start);
  return { start, turn, node, text: node.querySelector("p"), words: [] };
}

function spokenLine({ turn, words }, labels) {
  const line = newLine(words[0][0], labels.turns[turn] ?? null);
  for (const [start, text] of words) {
    const node = element("span", { textContent: text.trimStart() });
    line.text.append(...(text.startsWith(" ") ? [" ", node] : [node]));
    line.words.push({ start, line, node });
  }
  return line;
}

const turnLine = (turn) => newLine(turn.start, turn);

function showSpeakersOf(lines) {
  lines.forEach((line, place) => {
    const { turn, node } = line;
    const goesOn = place > 0 && lines[place - 1].turn?.speaker === turn?.speaker;
    const state = JSON.stringify([turn?.speaker.number, turn?.speaker.name, turn?.checked, goesOn]);
    if (state === line.state) return;
    line.state = state;
    showSpeaker(node, turn?.speaker);
    node.classList.toggle("goes-on", goesOn);
    node.classList.toggle("doubtful", Boolean(turn?.doubtful));
    if (!line.words.length) setText(line.text, [`${lengthOf(turn).toFixed(1)} s`, ...certainty(turn)].join(" · "));
  });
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
