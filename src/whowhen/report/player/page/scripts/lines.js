// The lines of the transcript or, without words, a line for each turn.
//
// All of them are in the document, so that the browser can search, copy and print them. They come in groups
// that are laid out only near the screen (`content-visibility`), and an edit redraws only the lines it changed.

import { byId, element, fromTemplate, showSpeaker } from "./dom.js";
import { lengthOf } from "./spans.js";
import { spaceBefore } from "./word-edits.js";
import { certainty, clock } from "./wording.js";

const GROUP_SIZE = 16;
// Seconds. These and the pattern are those of `Transcript.lines` in Python.
const [LONG_PAUSE, LONG_LINE] = [3, 30];
const SENTENCE_END = /(?<!\b(?:Mr|Mrs|Ms|Dr|Prof))[.?!…。？！؟۔।]["'”’»」』)\]]*$/;

/** Each line is `{start, speaker, words}`. It ends at a change of speaker or a pause; a long one, with its sentence. */
export function linesOf(words) {
  const lines = [];
  words.forEach((word, place) => {
    const [line, last, speaker] = [lines.at(-1), words[place - 1], word.turn?.speaker];
    const length = word.start - line?.words[0].start;
    const tooLong = length > 3 * LONG_LINE || (length > LONG_LINE && SENTENCE_END.test(last.text));
    if (!line || speaker !== line.speaker || word.start - last.end > LONG_PAUSE || tooLong) {
      lines.push({ start: word.start, speaker, words: [word] });
    } else {
      line.words.push(word);
      line.start = Math.min(line.start, word.start);
    }
  });
  return lines;
}

export class Lines {
  /** Each also has its `node`, and `spans`, the nodes of its words. Each word is given its `line` and `node`. */
  all = [];
  /** The word at the playhead, or the last one before it. */
  currentWord;
  #labels;
  #drawn = new Map();
  #byNode;

  constructor(labels) {
    this.#labels = labels;
  }

  /** The line that a node lies in. */
  at(node) {
    return this.#byNode.get((node.closest ? node : node.parentElement)?.closest(".line"));
  }

  /** The word that an element shows. */
  wordAt(node) {
    return this.at(node)?.words.find((word) => word.node === node);
  }

  /** Has the next `draw` make a line anew, since typing has changed its nodes. */
  forget(node) {
    const key = this.#byNode.get(node)?.key;
    if (!this.#drawn.delete(key)) return;
    this.#drawn.set(node, { node });
  }

  draw() {
    const { hasWords, words, wordsId, turns } = this.#labels;
    const earlier = this.#drawn;
    this.all = hasWords ? linesOf(words) : turns.map((turn) => ({ ...turn, turn }));
    this.#drawn = new Map();
    let previous = null;
    for (const line of this.all) {
      line.key = line.turn
        ? `${line.turn.id} ${line.start} ${describeTurn(line.turn)}`
        : `${wordsId} ${wordsKey(line.words)}`;
      const { node, spans } = earlier.get(line.key) ?? lineNodes(line);
      earlier.delete(line.key);
      // A trimmed turn may pass others, but then it is drawn anew, so the lines that stay are in order.
      if (!node.isConnected) placeLine(node, previous);
      this.#drawn.set(line.key, Object.assign(line, { node, spans }));
      line.words.forEach((word, place) => Object.assign(word, { line, node: spans[place] }));
      showSpeaker(node, line.speaker);
      node.classList.toggle(
        "doubtful",
        Boolean(line.doubtful || line.words.some((word) => word.turn?.doubtful)),
      );
      previous = node;
    }
    for (const { node } of earlier.values())
      (node.parentNode.children.length > 1 ? node : node.parentNode).remove();
    this.#byNode = new Map(this.all.map((line) => [line.node, line]));
  }
}

const wordsKey = (words) => words.map((word) => (word.turn?.doubtful ? `${word.id}?` : word.id)).join();

const describeTurn = (turn) => [`${lengthOf(turn).toFixed(1)} s`, ...certainty(turn)].join(" · ");

function lineNodes({ start, words, turn }) {
  const node = fromTemplate("line");
  const text = node.querySelector("p");
  node.querySelector("time").textContent = clock(start);
  if (turn) text.textContent = describeTurn(turn);
  const spans = words.map((word, place) => {
    const span = document.createElement("span");
    span.textContent = word.text;
    if (word.turn?.doubtful) span.className = "unsure";
    if (spaceBefore(word, place)) text.append(" ");
    return text.appendChild(span);
  });
  return { node, spans };
}

function placeLine(node, previous) {
  const group = previous?.parentNode;
  if (!group) return byId("lines").prepend(element("div", { className: "group" }, node));
  previous.after(node);
  if (group.children.length <= 2 * GROUP_SIZE) return;
  group.after(element("div", { className: "group" }, ...[...group.children].slice(GROUP_SIZE)));
}
